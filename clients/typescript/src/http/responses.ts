/** Reads a provider's HTTP response for the report, while the caller gets it as it came. */

import type { Format } from "../generated/ctxbudget/v1/budget_pb.js";
import { answered, isUsageChunk, refused, type Answer, type WholeAnswer } from "../wire/answers.js";
import { Capture } from "../wire/capture.js";
import { Opening } from "../wire/opening.js";
import { MAX_ERROR_BYTES, parsed, providerError } from "../wire/sdk.js";

const EVENT_END = /\r\n\r\n|\n\n|\r\r/g;

interface Expectation {
  format: Format;
  streamed: boolean;
  hideUsageChunk: boolean;
}

/** Leaves a stream for the caller to read, and reads any other response at once. */
export async function watchResponse(
  response: Response,
  { format, streamed, hideUsageChunk }: Expectation,
): Promise<Answer<Response>> {
  const type = response.headers.get("content-type") ?? "";
  const { body } = response;
  if (!response.ok || !body || !(streamed || /event-?stream/i.test(type))) {
    return readWhole(response, format);
  }
  const reader = (body as ReadableStream<Uint8Array>).getReader();
  const capture = new Capture();
  const opening = await Opening.ofBytes(async () => {
    const { done, value } = await reader.read();
    if (value) capture.add(value);
    return done ? { done, value: undefined } : { value };
  });
  const filter = hideUsageChunk && /event-stream/i.test(type) ? new UsageFilter() : undefined;
  const stream = passOn(opening, reader, capture, filter);
  const passing = withBody(response, stream);
  if (filter) passing.headers.delete("content-length");
  if (!opening.refusal) return { stream, capture, deliver: () => passing };
  const outcome = refused({ status: response.status, body: opening.refusal });
  return { outcome, deliver: () => passing };
}

export async function readWhole(
  response: Response,
  format: Format,
): Promise<WholeAnswer<Response>> {
  let [body, whole] = [new Uint8Array(), response];
  try {
    // Not from a clone: in some Node.js releases, collecting one cancels the original's body.
    if (response.body) {
      body = new Uint8Array(await response.arrayBuffer());
      whole = withBody(response, body);
    }
  } catch (error) {
    // The caller meets the same error when it reads the body.
    const broken = new ReadableStream({
      start: (controller) => {
        controller.error(error);
      },
    });
    return { outcome: refused(providerError(error)), deliver: () => withBody(response, broken) };
  }
  const error = { status: response.status, body: body.subarray(0, MAX_ERROR_BYTES) };
  return { outcome: response.ok ? answered(format, body) : refused(error), deliver: () => whole };
}

export function withBody(
  response: Response,
  body: Uint8Array<ArrayBuffer> | ReadableStream | null,
): Response {
  const { status, statusText, headers, url, redirected } = response;
  return Object.defineProperties(new Response(body, { status, statusText, headers }), {
    url: { value: url },
    redirected: { value: redirected },
  });
}

/** Hands on each chunk as it is asked for, and ends the capture when the stream ends, breaks or is left. */
function passOn(
  opening: Opening<Uint8Array>,
  reader: ReadableStreamDefaultReader,
  capture: Capture,
  filter: UsageFilter | undefined,
): ReadableStream<Uint8Array> {
  return new ReadableStream(
    {
      async pull(controller) {
        for (;;) {
          const { done, value } = await opening.next().catch((error: unknown) => {
            capture.end();
            throw error;
          });
          const passed = filter ? filter.pass(value) : value;
          if (passed?.length) controller.enqueue(passed);
          if (done) {
            capture.end();
            controller.close();
          }
          if (done || passed?.length) return;
        }
      },
      cancel(reason) {
        capture.end();
        return reader.cancel(reason);
      },
    },
    // Nothing is read ahead, since an error would throw away the events that are waiting.
    { highWaterMark: 0 },
  );
}

/** Takes out the usage chunk that the caller did not ask for. It holds back only unfinished events. */
class UsageFilter {
  // As Latin-1, in which each byte is one character, since a chunk may end inside a UTF-8 one.
  #unfinished = "";

  /** Takes undefined at the end of the stream. */
  pass(chunk: Uint8Array | undefined): Uint8Array {
    const text = this.#unfinished + Buffer.from(chunk ?? []).toString("latin1");
    let [passed, start] = ["", 0];
    EVENT_END.lastIndex = Math.max(0, this.#unfinished.length - 3);
    while (EVENT_END.test(text)) {
      passed += unlessUsage(text.slice(start, EVENT_END.lastIndex));
      start = EVENT_END.lastIndex;
    }
    this.#unfinished = text.slice(start);
    return Buffer.from(chunk ? passed : passed + unlessUsage(this.#unfinished), "latin1");
  }
}

function unlessUsage(event: string): string {
  if (!/"usage"\s*:\s*\{/.test(event)) return event;
  return isUsageChunk(parsed(event.slice(event.indexOf("{")))) ? "" : event;
}
