/** Turns a draft back into a request for the provider, with all that the service was not sent. */

import { jsonOf, type Draft } from "./draft.js";
import { Format } from "../generated/ctxbudget/v1/budget_pb.js";
import { joinMembers } from "./json.js";
import type { Message } from "./message.js";
import { encode, type Fields } from "./sdk.js";
import { putBack } from "./secrets.js";

/** `draft` as JSON text. `original` is the caller's request, which it was made from. */
export function asJson(draft: Draft, original: Draft): string {
  const fields = new Map(withheldSettings(original).map(([key, value]) => [key, encode(value)]));
  for (const [key, field] of draft.fields) {
    const json = jsonOf(field);
    const restored = withSecrets(key, json, original);
    fields.set(key, restored === undefined ? json : encode(restored));
  }
  return joinMembers(fields);
}

/** `draft` as an SDK's parameters. What did not change is the caller's own object from `request`. */
export function asParameters(draft: Draft, original: Draft, request: Fields): Fields {
  const fields = new Map(withheldSettings(original));
  const parse = ({ json }: Message): unknown =>
    JSON.parse(json, draft.format === Format.BEDROCK_CONVERSE ? bytesAsAwsTakesThem : undefined);
  for (const [key, field] of draft.fields) {
    if (Array.isArray(field))
      fields.set(
        key,
        field.map((each) => each.source ?? parse(each)),
      );
    else if (field.digest === original.setting(key)?.digest) fields.set(key, request[key]);
    else fields.set(key, withSecrets(key, field.json, original) ?? parse(field));
  }
  return Object.fromEntries(fields);
}

function withheldSettings({ withheld }: Draft): [string, unknown][] {
  return withheld
    .filter(({ path }) => path.length === 1)
    .map((each) => [each.path.join(), each.value]);
}

/** The setting, parsed, with its secrets back in it. Undefined if it had none. */
function withSecrets(key: string, json: string, { withheld }: Draft): unknown {
  const secrets = withheld.filter(({ path }) => path.length > 1 && path[0] === key);
  if (secrets.length === 0) return undefined;
  const setting: unknown = JSON.parse(json);
  for (const secret of secrets) putBack(setting, secret);
  return setting;
}

/** AWS's SDK writes the base64 itself, and would encode a string a second time. */
function bytesAsAwsTakesThem(key: string, value: unknown): unknown {
  if (key === "redactedContent" && typeof value === "string") return Buffer.from(value, "base64");
  const bytes = key === "source" && (value as Fields | null)?.bytes;
  return typeof bytes === "string" ? { bytes: Buffer.from(bytes, "base64") } : value;
}
