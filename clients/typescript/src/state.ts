/** What a session keeps across a restart. Every client reads and writes the same JSON. */

import { isObject, parsed, type Fields } from "./wire/sdk.js";

export const VERSION = 2;
/** What the name of a view from version 1 begins with. */
export const VERSION_1_VIEW = "v1-";
export const DAMAGED = "the state is damaged; pass what save() returned, or none";

/** What the service remembers of a fitting. Only the history that it came from opens it. */
export interface View {
  name: string;
  sealed: Uint8Array;
}

export interface State {
  sessionId: string;
  generation: number;
  /** Of the last decision. */
  ticket: Uint8Array;
  /** Ids of responses that the provider keeps, each with its `nextTicket`; oldest first. */
  responses: { id: string; ticket: Uint8Array }[];
  /** Oldest first. */
  views: View[];
  /** What the last report taught while the service's store was away. It is not saved. */
  lesson?: Uint8Array;
}

export function newState(sessionId: string): State {
  return { sessionId, generation: 0, ticket: new Uint8Array(), responses: [], views: [] };
}

export function dump(state: State): string {
  return JSON.stringify(toSaved(state));
}

export function load(text: string, sessionId: string): State {
  const state = fromSaved(parseSaved(text));
  if (state.sessionId !== sessionId) {
    throw new Error(`the state belongs to session ${JSON.stringify(state.sessionId)}; use that id`);
  }
  return state;
}

export function parseSaved(text: string): Fields {
  const saved = parsed(text.replace(/^\uFEFF/, ""));
  if (!isObject(saved) || saved.version === undefined) throw new Error(DAMAGED);
  if (saved.version !== VERSION && saved.version !== 1) {
    throw new Error("the state has an unknown version; upgrade the client, or pass none");
  }
  return saved;
}

export function toSaved(state: State): Fields {
  const base64 = (bytes: Uint8Array) => Buffer.from(bytes).toString("base64");
  const views = state.views.map(({ name, sealed }) => ({ name, sealed: base64(sealed) }));
  return {
    version: VERSION,
    session_id: state.sessionId,
    generation: state.generation,
    ticket: base64(state.ticket),
    responses: state.responses.map(({ id, ticket }) => ({ id, ticket: base64(ticket) })),
    ...(views.length > 0 && { views }),
  };
}

export function fromSaved(saved: Fields): State {
  const { session_id: sessionId, generation, responses, views = [] } = saved;
  const whole = typeof sessionId === "string" && isCount(generation);
  if (!whole || !Array.isArray(responses) || !Array.isArray(views)) throw new Error(DAMAGED);
  return {
    sessionId,
    generation,
    ticket: readBytes(saved.ticket),
    responses: responses.map((each: unknown) => {
      if (!isObject(each) || typeof each.id !== "string") throw new Error(DAMAGED);
      return { id: each.id, ticket: readBytes(each.ticket) };
    }),
    views: views.map(saved.version === 1 ? convertView : readView),
  };
}

function readView(saved: unknown): View {
  if (!isObject(saved) || typeof saved.name !== "string") throw new Error(DAMAGED);
  return { name: saved.name, sealed: readBytes(saved.sealed) };
}

/** Version 1 held its views in the open. The service reads them as they are. */
function convertView(saved: unknown, index: number): View {
  const { count, digest, system, messages }: Fields = isObject(saved) ? saved : {};
  const whole = isCount(count) && typeof digest === "string" && typeof system === "string";
  if (!whole || !Array.isArray(messages)) throw new Error(DAMAGED);
  const isEntry = (entry: unknown) =>
    typeof entry === "string" ? parsed(entry) !== undefined : isCount(entry) && entry < count;
  if (!messages.every(isEntry)) throw new Error(DAMAGED);
  return { name: `${VERSION_1_VIEW}${index}`, sealed: Buffer.from(JSON.stringify(saved)) };
}

function readBytes(text: unknown): Uint8Array {
  const bytes = Buffer.from(String(text), "base64");
  if (bytes.toString("base64") !== text) throw new Error(DAMAGED);
  return bytes;
}

export function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && Number(value) >= 0;
}
