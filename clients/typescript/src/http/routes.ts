/** Which URLs are model calls, and what they say about the request. */

import { createHash } from "node:crypto";
import { unescape } from "node:querystring";
import { Format, type SummaryCall } from "../generated/ctxbudget/v1/budget_pb.js";
import type { Draft } from "../wire/draft.js";

export interface Route {
  format: Format;
  url: URL;
  /** Who serves it: the authority, and the part of the path that tells deployments apart. */
  host: string;
  /** Where the URL names it: the name, and its place in the path. */
  model: { name: string; start: number; end: number } | undefined;
  /** Whether the URL itself asks for a stream. */
  streamed: boolean;
  /** The provider's own compaction is billed, but is meant to be given the whole history. */
  onlyCharged: boolean;
}

// Only a path's end counts, since gateways and clouds put their own names in front. Where a pattern
// has a group, that is the model.
const PATHS: [RegExp, Format][] = [
  [/(?<=\/deployments\/([^/]+))\/chat\/completions$/d, Format.OPENAI_CHAT],
  [/\/chat\/completions$/, Format.OPENAI_CHAT],
  [/\/responses(?:\/compact)?$/, Format.OPENAI_RESPONSES],
  [/\/messages$/, Format.ANTHROPIC_MESSAGES],
  [
    /\/(?:models|tunedModels|endpoints)\/(.+)(?::|%3[Aa])(?:g|streamG)enerateContent$/d,
    Format.GEMINI,
  ],
  [
    /\/anthropic\/models\/(?!count-tokens)([^/]+)(?::|%3[Aa])(?:r|streamR)awPredict$/d,
    Format.ANTHROPIC_MESSAGES,
  ],
  [/\/mistralai\/models\/([^/]+)(?::|%3[Aa])(?:r|streamR)awPredict$/d, Format.OPENAI_CHAT],
  [/\/model\/(.+)\/converse(?:-stream)?$/d, Format.BEDROCK_CONVERSE],
  [
    /\/model\/(.*(?:anthropic|application-inference-profile).*)\/invoke(?:-with-response-stream)?$/d,
    Format.ANTHROPIC_MESSAGES,
  ],
];
const PLAIN_TWINS = Object.entries({
  streamGenerateContent: "generateContent",
  streamRawPredict: "rawPredict",
  "converse-stream": "converse",
  "invoke-with-response-stream": "invoke",
});
const VERSION_SEGMENT = /\/v\d+[a-z\d]*$/;
// A segment as long as this may be a key.
const LONG_SEGMENT = /[^/]{24,}/g;
const LONGEST_HOST = 256;

/** Undefined for any other URL, such as one that counts tokens. */
export function routeOf(url: URL): Route | undefined {
  const path = pathOf(url);
  for (const [pattern, format] of PATHS) {
    const found = pattern.exec(path);
    if (!found) continue;
    const [start, end] = found.indices?.[1] ?? [0, 0];
    const model = found[1] ? { name: unescape(found[1]), start, end } : undefined;
    const streamed = PLAIN_TWINS.some(([ending]) => path.endsWith(ending));
    const host = hostOf(url, path.slice(0, found.index));
    return { format, url, host, model, streamed, onlyCharged: path.endsWith("/compact") };
  }
  return undefined;
}

/** The agent's own URL, but for the model and the streaming that the call asks for. */
export function summaryUrl(route: Route, { model, streamed }: SummaryCall): string {
  const url = new URL(route.url);
  if (model && route.model) {
    const { start, end } = route.model;
    url.pathname =
      url.pathname.slice(0, start) + encodeURIComponent(model) + url.pathname.slice(end);
  }
  const twin = PLAIN_TWINS.find(([ending]) => pathOf(url).endsWith(ending));
  if (twin && !streamed) {
    url.pathname = pathOf(url).slice(0, -twin[0].length) + twin[1];
    url.searchParams.delete("alt");
  } else if (twin && route.format === Format.GEMINI) {
    url.searchParams.set("alt", "sse");
  }
  return url.href;
}

function pathOf(url: URL): string {
  return url.pathname.replace(/\/$/, "");
}

/** Never the user or the query, which may hold a key. */
function hostOf(url: URL, pathBeforeRoute: string): string {
  const hidden = (segment: string) =>
    createHash("sha256").update(segment).digest("hex").slice(0, 8);
  const path = pathBeforeRoute.replace(VERSION_SEGMENT, "").replace(LONG_SEGMENT, hidden);
  return (url.host + path).slice(0, LONGEST_HOST);
}

/** Other APIs have paths that end in /messages or /responses too. */
export function isModelCall({ format, model }: Route, { fields, messagesKey }: Draft): boolean {
  const hasModel = Boolean(model) || fields.has("model");
  if (format === Format.OPENAI_RESPONSES) return hasModel || fields.has("prompt");
  return fields.has(messagesKey) && (hasModel || format !== Format.ANTHROPIC_MESSAGES);
}

/** Undefined where the body's own name says it all. */
export function modelOf(route: Route, request: Draft): string | undefined {
  // Azure's URL names only a deployment.
  return route.format === Format.OPENAI_CHAT && request.model ? undefined : route.model?.name;
}

/** AWS's signature covers the body. */
export function isSigned(url: URL, headers: Headers): boolean {
  const authorization = headers.get("authorization") ?? "";
  return authorization.startsWith("AWS4-") || url.searchParams.has("X-Amz-Signature");
}
