/**
 * Keeps providers' keys from the service. Whatever a request's settings hold under a name that
 * suggests a key is taken out, and is put back in the same place in what goes to the provider.
 */

import { isObject, isPlainObject } from "./sdk.js";

const SECRET_NAME = new RegExp(
  "secret|password|credential|authoriz|authentic|connection_?string|cookie" +
    "|(key|key_?id|token|headers|auth|auth_?config|signature)$" +
    // An address can hold a key too, and the others set up an SDK's own HTTP call.
    "|^((server_?|base_?)?url|api_?base|endpoint|extra_?query|http_?options|(abort)?signal)$",
  "i",
);
// This one is no key, and the service must see it to leave it out of a summary call.
const NO_SECRET = "fallback_credit_token";
// The model reads these, and in them "api_key" is just the name of some tool's parameter.
const CONTENT_NAMES = new Set([
  ...["system", "instructions", "systemInstruction", "system_instruction", "documents"],
  ...["properties", "$defs", "definitions", "examples", "input_examples", "promptVariables"],
  ...["messages", "input", "contents", "prediction", "variables", "chat_template_kwargs"],
]);
const KEY_IN_URL = /([?&][\w-]*(?:key|token|secret|sig|signature)=)[^&\s"'\\]+/gi;
// A shorter value is a placeholder such as "none", which would blank ordinary words.
const SHORTEST_KEY = 8;

export interface Secret {
  path: string[];
  value: unknown;
}

export function isSecret(name: string): boolean {
  return name !== NO_SECRET && SECRET_NAME.test(name);
}

/** The value at `path` without its secrets, which are added to `found`. Nothing changes in place. */
export function withoutSecrets(value: unknown, path: string[], found: Secret[]): unknown {
  if (typeof value !== "object" || CONTENT_NAMES.has(String(path.at(-1)))) return value;
  if (Array.isArray(value)) {
    return value.map((child, index) => withoutSecrets(child, [...path, String(index)], found));
  }
  if (!isObject(value) || value instanceof Uint8Array) return value;
  if (typeof value.toJSON === "function") {
    return withoutSecrets((value.toJSON as () => unknown)(), path, found);
  }
  const kept: [string, unknown][] = [];
  for (const [name, child] of Object.entries(value)) {
    if (isSecret(name)) found.push({ path: [...path, name], value: child });
    else kept.push([name, withoutSecrets(child, [...path, name], found)]);
  }
  return Object.fromEntries(kept);
}

/** Puts a secret back into a parsed setting, unless the place where it stood has gone. */
export function putBack(setting: unknown, { path, value }: Secret): void {
  const parent = path
    .slice(1, -1)
    .reduce((node, step) => (node as Record<string, unknown> | undefined)?.[step], setting);
  if (isObject(parent)) parent[String(path.at(-1))] = value;
}

/** The strings in a value, at any depth. */
export function textsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return Array.isArray(value) || isPlainObject(value) ? Object.values(value).flatMap(textsIn) : [];
}

/**
 * A provider's reply without the keys that it echoes. An error may quote one anywhere. An answer
 * only repeats whole settings, and its text is left alone, as it may be a summary.
 */
export function withoutKeys(
  body: Uint8Array,
  keys: string[],
  { isError }: { isError: boolean },
): Uint8Array {
  const bytes = Buffer.from(body.buffer, body.byteOffset, body.length);
  const echoed = keys
    // The last word too, for the key of "Bearer KEY".
    .flatMap((key) => [key, key.slice(key.lastIndexOf(" ") + 1)])
    .filter((key) => key.length >= SHORTEST_KEY)
    .map((key) => (isError ? JSON.stringify(key).slice(1, -1) : JSON.stringify(key)))
    .filter((text) => bytes.includes(text));
  if (echoed.length === 0 && !isError) return body;
  const blank = isError ? "***" : '"***"';
  const text = echoed.reduce((rest, each) => rest.replaceAll(each, blank), bytes.toString());
  return Buffer.from(isError ? text.replace(KEY_IN_URL, "$1***") : text);
}
