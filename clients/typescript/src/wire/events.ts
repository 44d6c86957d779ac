/** Reads an SDK's stream of events for the report, while the caller gets it with all its methods. */

import { isUsageChunk } from "./answers.js";
import { Capture } from "./capture.js";
import { Opening } from "./opening.js";
import { isObject, lineOf, providerError } from "./sdk.js";

type Stream = AsyncIterable<unknown, undefined>;

interface Watched {
  /** What the caller is given. */
  stream: Stream;
  /** What it reads from, which it may keep while it drops the stream. */
  reading: object;
  capture: Capture;
  /** The error that came before any content. The stream still gives or throws it. */
  refusal?: { status: number; body: Uint8Array } | undefined;
}

/** AWS's SDK puts its events under `stream`. */
export function streamOf(response: unknown): Stream | undefined {
  return [response, isObject(response) && response.stream].find(
    (each): each is Stream => isObject(each) && Symbol.asyncIterator in each,
  );
}

export async function watchEvents(source: Stream, hideUsageChunk: boolean): Promise<Watched> {
  const capture = new Capture();
  const open = source[Symbol.asyncIterator].bind(source);
  // What is read from these before the caller has them is lost to its listeners or its reader.
  if ("on" in source || "getReader" in source || !Object.isExtensible(source)) {
    const events = () => observed(open(), capture, hideUsageChunk);
    Reflect.set(source, Symbol.asyncIterator, events);
    return { stream: source, reading: source, capture };
  }
  const iterator = open();
  const opening = await Opening.ofEvents(() => iterator.next());
  const rest = { next: () => opening.next(), return: iterator.return?.bind(iterator) };
  const events = observed(rest, capture, hideUsageChunk);
  let refusal = opening.refusal && { status: 200, body: opening.refusal };
  refusal ??= opening.failure && providerError(opening.failure.error);
  if (!("next" in source)) {
    Reflect.set(source, Symbol.asyncIterator, () => events);
    // `tee` reads this one in OpenAI's and Anthropic's SDKs.
    if (Object.hasOwn(source, "iterator")) Reflect.set(source, "iterator", () => events);
  }
  return { stream: "next" in source ? events : source, reading: events, capture, refusal };
}

async function* observed(
  iterator: AsyncIterator<unknown, undefined>,
  capture: Capture,
  hideUsageChunk: boolean,
): AsyncGenerator<unknown, undefined> {
  try {
    for await (const event of { [Symbol.asyncIterator]: () => iterator }) {
      if (isObject(event) && !(event instanceof Uint8Array)) capture.add(lineOf(event));
      if (!(hideUsageChunk && isUsageChunk(event))) yield event;
    }
  } catch (error) {
    // An SDK throws the stream's error event, which may tell of an overflow.
    capture.add(
      lineOf({ type: "error", error: { message: providerError(error).body.toString() } }),
    );
    throw error;
  } finally {
    capture.end();
  }
}
