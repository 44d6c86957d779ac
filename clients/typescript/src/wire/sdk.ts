/** What providers' SDKs take, return and throw, as the bytes on their wire. */

import { Capture } from "./capture.js";

export type Fields = Record<string, unknown>;

export const MAX_ERROR_BYTES = 2 ** 20;

export function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** An object whose JSON is just its fields. */
export function isPlainObject(value: unknown): value is Fields {
  if (!isObject(value) || "toJSON" in value) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Undefined where the text is not JSON. */
export function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function encode(value: unknown): string {
  return JSON.stringify(value ?? null, function (this: Fields, key, converted: unknown) {
    const original = this[key];
    if (!(original instanceof Uint8Array)) return converted;
    return Buffer.from(original.buffer, original.byteOffset, original.length).toString("base64");
  });
}

/** An SDK's stream event, as one of JSON Lines. */
export function lineOf(event: unknown): Buffer {
  if (!isObject(event) || event instanceof Uint8Array) {
    throw new TypeError("a stream must yield the SDK's events; pass a raw HTTP body to record()");
  }
  // Stream helpers repeat all the text so far in each event's snapshot.
  return Buffer.from(`${encode({ ...event, snapshot: undefined })}\n`);
}

export function responseBody(response: unknown): Buffer {
  if (typeof response === "string") return Buffer.from(response);
  if (response instanceof Uint8Array) return Buffer.from(response);
  if (Array.isArray(response)) {
    const capture = new Capture();
    for (const event of response) capture.add(lineOf(event));
    return capture.bytes();
  }
  if (isUnread(response)) {
    throw new TypeError(
      "cannot record a promise, a fetch Response or a live stream; await the response or its " +
        "text, or loop over session.recordStream(stream)",
    );
  }
  return Buffer.from(encode(response));
}

/** Written as JSON, each of these would pass for a response with no usage. */
function isUnread(value: unknown): boolean {
  return (
    isObject(value) && ["then", "arrayBuffer", Symbol.asyncIterator].some((key) => key in value)
  );
}

export function providerError(error: unknown): { status: number; body: Buffer } {
  const fields = isObject(error) ? error : {};
  const aws = isObject(fields.$metadata) ? fields.$metadata : {};
  const status = [fields.status, fields.statusCode, aws.httpStatusCode].find(
    (each): each is number => Number.isInteger(each) && Number(each) >= 100 && Number(each) < 600,
  );
  const body = [fields.body, fields.responseBody, fields.error].find(
    (each) => each && (typeof each === "string" || isObject(each)) && !isUnread(each),
  );
  const bytes = responseBody(body ?? (error instanceof Error ? String(error) : error));
  return { status: status ?? 0, body: bytes.subarray(0, MAX_ERROR_BYTES) };
}
