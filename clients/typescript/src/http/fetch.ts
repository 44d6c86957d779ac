/** A `fetch` for a provider's SDK, which makes each model call fit and lets all else pass. */

import { Calls, type Link } from "../calls.js";
import { checkOptions, type FittingOptions } from "../options.js";
import { Step } from "../step.js";
import { Draft } from "../wire/draft.js";
import { takeOurs } from "./headers.js";
import { Memory } from "./memory.js";
import { HttpProvider, type Fetch } from "./provider.js";
import { isModelCall, modelOf, routeOf, type Route } from "./routes.js";

export interface FetchOptions extends FittingOptions {
  /** What sends the requests. The global `fetch` by default. */
  fetch?: Fetch | undefined;
  /** From `save()`. */
  state?: string | undefined;
  /** How many conversations are remembered. 2,000 by default. */
  maxConversations?: number | undefined;
}

export interface FittingFetch extends Fetch {
  /** JSON for the `state` option. It holds no prompt text that can be read. */
  save(): string;
}

export function fittingFetch(
  link: Link,
  { fetch: base = fetch, state, maxConversations = 2000, ...options }: FetchOptions,
): FittingFetch {
  checkOptions(options);
  const memory = new Memory(maxConversations, state);

  async function fitted(input: string | URL | Request, init?: RequestInit): Promise<Response> {
    const [address, whole] =
      typeof input === "string" || "href" in input ? [input] : [input.url, input];
    const headers = new Headers(init?.headers ?? whole?.headers);
    const { name, labels, removed } = takeOurs(headers);
    if (removed) init = { ...init, headers };

    const isPost = (init?.method ?? whole?.method)?.toUpperCase() === "POST";
    const url = isPost && URL.canParse(String(address)) ? new URL(address) : undefined;
    const route = url && !headers.has("content-encoding") && routeOf(url);
    if (!route) return base(input, init);

    init = await withRepeatableBody(whole, init);
    const request = readRequest(route, init.body);
    if (!request) return base(input, init);

    const call = { base, input, init: { ...init }, headers, route };
    const provider = new HttpProvider(call, request, options.backgroundSummaries ?? true);
    const { host = route.host, model = modelOf(route, request) } = options;
    const stepOptions = { ...options, host, model, labels: { ...options.labels, ...labels } };
    const hurry = { signal: init.signal ?? whole?.signal, hurried: true };
    const origin = `${route.format} ${url.host}`;
    const scope = `${route.format} ${route.host} ${model ?? request.model}`;
    return memory.within({ request, name, origin, scope }, (conversation) =>
      new Step(new Calls(link, conversation, stepOptions, hurry), request, provider).run(),
    );
  }

  return Object.assign(fitted, { save: () => memory.save() });
}

/** A body in a stream can be read only once, and a request may have to be sent again. */
async function withRepeatableBody(whole: Request | undefined, init: RequestInit = {}) {
  const body = init.body ?? whole?.body;
  const isForm = body instanceof FormData || body instanceof URLSearchParams;
  if (!body || typeof body === "string" || body instanceof Uint8Array || isForm) return init;
  return { ...init, body: new Uint8Array(await new Response(body).arrayBuffer()) };
}

/** Undefined where the body is no model call after all. */
function readRequest(route: Route, body: unknown): Draft | undefined {
  if (typeof body !== "string" && !(body instanceof Uint8Array)) return undefined;
  try {
    const request = Draft.read(route.format, body);
    return isModelCall(route, request) ? request : undefined;
  } catch {
    return undefined; // The provider's own answer says what is wrong with it.
  }
}
