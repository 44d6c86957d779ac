/** The JSON of a saved Memory, which only this client reads. */

import { DAMAGED, fromSaved, isCount, parseSaved, toSaved, VERSION, type State } from "../state.js";
import { isObject, type Fields } from "../wire/sdk.js";
import { version1Keys, type Trail } from "./trail.js";

const DIGESTS_SAVED = 8;

/** How a conversation is found. */
export interface Marks {
  named: boolean;
  /** The format and the URL's authority, within which a response's id is followed. */
  origin: string;
  trail?: Trail | undefined;
  /** In place of the trail, until a conversation from version 1 has had a step. */
  version1?: string[] | undefined;
}

type Saved = Marks & { state: State };

export function dumpMemory(all: Saved[]): string {
  const conversations = all.map(({ state, named, origin, trail, version1 }) => ({
    session: toSaved(state),
    named,
    origin,
    trail: trail && { ...trail, digests: trail.digests.slice(-DIGESTS_SAVED) },
    version1,
  }));
  return JSON.stringify({ version: VERSION, conversations });
}

export function loadMemory(text: string): Saved[] {
  const { version, conversations } = parseSaved(text);
  if (!Array.isArray(conversations)) throw new Error(DAMAGED);
  return conversations.map((each: unknown) => {
    if (!isObject(each) || !isObject(each.session)) throw new Error(DAMAGED);
    return {
      state: fromSaved(each.session),
      ...(version === 1 ? convertMarks(each) : readMarks(each)),
    };
  });
}

function readMarks({ named, origin, trail, version1 }: Fields): Marks {
  if (typeof named !== "boolean" || typeof origin !== "string") throw new Error(DAMAGED);
  return {
    named,
    origin,
    trail: trail === undefined ? undefined : readTrail(trail),
    version1: version1 === undefined ? undefined : readTexts(version1),
  };
}

function readTrail(saved: unknown): Trail {
  const { scope, frame, count, digests }: Fields = isObject(saved) ? saved : {};
  if (typeof scope !== "string" || typeof frame !== "string" || !isCount(count))
    throw new Error(DAMAGED);
  return { scope, frame, count, digests: readTexts(digests) };
}

function convertMarks({ scope, system, digests }: Fields): Marks {
  if (typeof scope !== "string" || typeof system !== "string") throw new Error(DAMAGED);
  if (scope === "") return { named: true, origin: "" };
  // Its last message may have been a reminder, which the next request drops.
  const version1 = version1Keys(scope, system, readTexts(digests)).slice(-2);
  return { named: false, origin: scope, version1 };
}

function readTexts(saved: unknown): string[] {
  if (!Array.isArray(saved) || !saved.every((each) => typeof each === "string"))
    throw new Error(DAMAGED);
  return saved;
}
