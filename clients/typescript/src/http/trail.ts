/** What is kept of a conversation's last request, to know its next one by. */

import { createHash } from "node:crypto";
import type { Draft } from "../wire/draft.js";
import { canonicalForm, type Marking } from "../wire/markers.js";
import { digestOf, type Message } from "../wire/message.js";

export interface Trail {
  /** The format, host and model. */
  scope: string;
  /** A digest of the settings and the leading system messages. Empty for a chained request. */
  frame: string;
  /** How many messages followed those. */
  count: number;
  /** Their digests, or after a restart the last few. */
  digests: string[];
}

export function trailOf(request: Draft, scope: string): Trail {
  const { leading, messages } = partsOf(request);
  const frame = digestOf([request.settingsDigest, ...leading.map(({ digest }) => digest)].join());
  return {
    scope,
    frame: request.chained ? "" : frame,
    count: messages.length,
    digests: messages.map(({ digest }) => digest),
  };
}

/** Under which a trail is found by a request that has the same message at place `count`. */
export function keyAt({ scope, count: total, digests }: Trail, count: number): string {
  return `${count} ${digests[digests.length - 1 - (total - count)] ?? ""} ${scope}`;
}

/** How surely `next` goes on from `last`: 0 if it does not, and 3 if it only adds messages. */
export function likeness(last: Trail, next: Trail): number {
  if (Boolean(last.frame) !== Boolean(next.frame)) return 0;
  const start = last.count - last.digests.length;
  const differsAt = last.digests.findIndex((digest, at) => digest !== next.digests[start + at]);
  const grew = next.count > last.count;
  if (differsAt < 0 && last.frame === next.frame) return 3;
  // The system prompt may hold the time.
  if (differsAt < 0) return grew ? 2 : 0;
  // Some harnesses end each request with a reminder, which the next request drops.
  return grew && differsAt === last.digests.length - 1 ? 1 : 0;
}

export function isSame(last: Trail, next: Trail): boolean {
  return last.count === next.count && likeness(last, next) === 3;
}

function partsOf(request: Draft): { leading: Message[]; messages: Message[] } {
  // A conversation that the provider keeps is known by its id alone.
  const stored = request.chained ? request.setting("conversation") : undefined;
  if (stored) return { leading: [], messages: [stored] };
  const messages = [request.fields.get(request.messagesKey) ?? []].flat();
  const end = messages.findIndex(({ isSystem }) => !isSystem);
  return { leading: messages.splice(0, end < 0 ? Infinity : end), messages };
}

// A Memory saved as version 1 has digests of its own, which knew fewer markers.
const VERSION_1_MARKING: Marking = {
  keys: ["cache_control"],
  holders: ["content", "tools"],
  wrappers: { content: ["text"] },
};

/** A key for each start of a version 1 conversation, from the shortest. */
export function version1Keys(origin: string, system: string, digests: string[]): string[] {
  const hash = createHash("sha256").update(`${origin} ${system} `);
  return digests.map((digest) => hash.update(digest).copy().digest("base64"));
}

/** The keys that version 1 would have given the request. */
export function version1KeysOf(request: Draft, origin: string): string[] {
  const digest = ({ json }: Message) => digestOf(canonicalForm(json, VERSION_1_MARKING));
  const { leading, messages } = partsOf(request);
  const names = request.chained ? [] : ["system", "instructions", "systemInstruction"];
  const system = [...leading, ...names.flatMap((name) => request.setting(name) ?? [])];
  return version1Keys(origin, system.map(digest).join(""), messages.map(digest));
}
