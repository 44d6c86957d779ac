/**
 * One message of a request, and how to tell cheaply that it was seen before. A setting, such as the
 * list of tools, is held in the same way.
 *
 * A caller may change its messages in place, so every step must look at all of them. An object is
 * compared with a copy that shares its strings, which visits each field but reads no text. JSON
 * text is hashed once. Only what is new is serialised or parsed.
 */

import { createHash } from "node:crypto";
import { canonicalForm } from "./markers.js";
import { encode, isObject, isPlainObject } from "./sdk.js";

interface Identity {
  digest: string;
  isSystem: boolean;
  bytes: number;
}

// By the hash of the exact text. When the newer table is full, the older one is dropped.
const IDENTITIES_PER_TABLE = 50_000;
let newer = new Map<string, Identity>();
let older = new Map<string, Identity>();

export class Message {
  private constructor(
    private readonly identity: Identity,
    private readonly content: { json: string } | { copy: unknown },
    /** The caller's own value, where the request was an object. */
    readonly source?: unknown,
  ) {}

  /** Throws a SyntaxError if the text is not JSON. */
  static ofJson(json: string): Message {
    return new Message(identify(json), { json });
  }

  /** `earlier` stood in the same place in the last request, and saves the work if it is equal. */
  static ofValue(value: unknown, earlier?: Message): Message {
    if (earlier && "copy" in earlier.content && equalsCopy(value, earlier.content.copy)) {
      return new Message(earlier.identity, earlier.content, value);
    }
    return new Message(identify(encode(value)), { copy: copyOf(value) }, value);
  }

  /** The same wherever the cache markers are. */
  get digest(): string {
    return this.identity.digest;
  }

  /** Whether it is a system or developer message. */
  get isSystem(): boolean {
    return this.identity.isSystem;
  }

  get bytes(): number {
    return this.identity.bytes;
  }

  get json(): string {
    return "json" in this.content ? this.content.json : encode(this.content.copy);
  }
}

export function digestOf(text: string): string {
  return createHash("sha256").update(text).digest("base64");
}

function identify(json: string): Identity {
  const exact = digestOf(json);
  let identity = newer.get(exact);
  if (identity) return identity;
  identity = older.get(exact) ?? {
    digest: digestOf(canonicalForm(json)),
    isSystem: isSystem(json),
    bytes: Buffer.byteLength(json),
  };
  if (newer.size === IDENTITIES_PER_TABLE) [older, newer] = [newer, new Map<string, Identity>()];
  newer.set(exact, identity);
  return identity;
}

function isSystem(json: string): boolean {
  const message: unknown = /"(system|developer)"/.test(json) && JSON.parse(json);
  return isObject(message) && (message.role === "system" || message.role === "developer");
}

function copyOf(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copyOf);
  if (value instanceof Uint8Array) return new Uint8Array(value);
  if (!isPlainObject(value)) return JSON.parse(encode(value));
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, copyOf(child)]));
}

function equalsCopy(value: unknown, copy: unknown): boolean {
  if (typeof value !== "object" || value === null) return value === copy;
  if (Array.isArray(value)) {
    if (!Array.isArray(copy) || copy.length !== value.length) return false;
    return value.every((child, index) => equalsCopy(child, copy[index]));
  }
  if (value instanceof Uint8Array)
    return copy instanceof Uint8Array && !Buffer.compare(value, copy);
  if (!isPlainObject(value)) return encode(value) === encode(copy);
  if (!isPlainObject(copy)) return false;
  const [keys, copiedKeys] = [Object.keys(value), Object.keys(copy)];
  return (
    keys.length === copiedKeys.length &&
    keys.every((key, index) => key === copiedKeys[index] && equalsCopy(value[key], copy[key]))
  );
}
