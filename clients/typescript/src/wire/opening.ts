/**
 * Some servers answer HTTP 200 and then send a refusal in the stream, perhaps after events that say
 * nothing yet. A stream is held until its first event with content, so that this can still be cured.
 */

import { waitFor } from "../waiting.js";
import { isFilled } from "./answers.js";
import { encode, isObject, parsed } from "./sdk.js";

// A slow first token must not hold up the response's headers for long.
const LONGEST_MS = 5000;
const MOST_BYTES = 2 ** 18;
const WITHOUT_CONTENT: unknown[] = [
  ...["ping", "keepalive", "message_start"],
  ...["response.created", "response.queued", "response.in_progress"],
];
const EVENT_FIELDS = ["data:", "event:", "id:", "retry:", ":"];

type Next<T> = () => Promise<IteratorResult<T, undefined>>;

/** A stream whose first items have been read. `next` gives those again, and then the rest. */
export class Opening<T> {
  /** The error that came before any content, if one did. */
  refusal: Buffer | undefined;
  /** What the stream threw before any content. It throws that again. */
  failure: { error: unknown } | undefined;
  readonly #held: ReturnType<Next<T>>[] = [];

  private constructor(private readonly source: Next<T>) {}

  /** Of an SDK's events. */
  static ofEvents(source: Next<unknown>): Promise<Opening<unknown>> {
    return new Opening(source).#hold((event) => ({
      events: [event],
      bytes: encode(event).length,
    }));
  }

  /** Of an HTTP body. */
  static ofBytes(source: Next<Uint8Array>): Promise<Opening<Uint8Array>> {
    const decoder = new TextDecoder();
    let unfinished = "";
    return new Opening(source).#hold((chunk) => {
      const text = unfinished + decoder.decode(chunk, { stream: true });
      // In any other kind of stream, any bytes may be of use to the caller.
      if (!mayBeEvents(text.trimStart())) return { events: [parsed(text)], bytes: chunk.length };
      const lines = text.split(/[\r\n]/);
      unfinished = lines.pop() ?? "";
      const data = lines.filter((line) => line.startsWith("data:"));
      return { events: data.map((line) => parsed(line.slice(5))), bytes: chunk.length };
    });
  }

  next(): ReturnType<Next<T>> {
    return this.#held.shift() ?? this.source();
  }

  /** A refused stream is read on to its end, which frees its connection should the caller never get it. */
  async #hold(read: (item: T) => { events: unknown[]; bytes: number }): Promise<this> {
    let until = Infinity;
    for (let held = 0; held <= MOST_BYTES;) {
      const coming = this.source();
      this.#held.push(coming);
      let item: IteratorResult<T, undefined> | undefined;
      const arrival = coming.then(
        (result) => (item = result),
        (error: unknown) => (this.failure = { error }),
      );
      await (until === Infinity ? arrival : waitFor(arrival, until - Date.now()));
      if (!item || item.done) break;
      until = Math.min(until, Date.now() + LONGEST_MS);
      const { events, bytes } = read(item.value);
      held += bytes;
      for (const event of events) {
        this.refusal ??= refusalIn(event);
        if (!this.refusal && hasContent(event)) return this;
      }
      if (Date.now() >= until) break;
    }
    return this;
  }
}

function mayBeEvents(text: string): boolean {
  return EVENT_FIELDS.some((field) => field.startsWith(text.slice(0, field.length)));
}

function refusalIn(event: unknown): Buffer | undefined {
  if (!isObject(event)) return undefined;
  if (event.type === "response.failed" && isObject(event.response)) {
    return Buffer.from(encode({ error: event.response.error }));
  }
  return event.type === "error" || event.error ? Buffer.from(encode(event)) : undefined;
}

function hasContent(event: unknown): boolean {
  if (!isObject(event)) return true;
  if (!Array.isArray(event.choices)) return !WITHOUT_CONTENT.includes(event.type);
  return Boolean(event.usage) || !event.choices.every(holdsOnlyRole);
}

function holdsOnlyRole(choice: unknown): boolean {
  if (!isObject(choice) || !isObject(choice.delta) || choice.finish_reason) return false;
  return Object.entries(choice.delta).every(([key, value]) => key === "role" || !isFilled(value));
}
