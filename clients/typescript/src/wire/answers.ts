/** How a provider answered, in the terms that a step needs. */

import { create } from "@bufbuild/protobuf";
import {
  ProviderErrorSchema,
  ProviderResponseSchema,
  type Format,
  type ProviderError,
  type ProviderResponse,
} from "../generated/ctxbudget/v1/budget_pb.js";
import type { Capture } from "./capture.js";
import { isObject, parsed, providerError, type Fields } from "./sdk.js";
import { withoutKeys } from "./secrets.js";

export type Outcome =
  | { case: "providerResponse"; value: ProviderResponse }
  | { case: "providerError"; value: ProviderError };

/** An answer that has arrived whole. `deliver` returns or throws what the caller is to get. */
export interface WholeAnswer<T> {
  outcome: Outcome;
  deliver: () => T;
}

/** An answer that the caller reads by itself. */
export interface StreamedAnswer<T> {
  outcome?: undefined;
  /** What the caller reads from. The capture must not hold it, so that its collection can be seen. */
  stream: object;
  capture: Capture;
  deliver: () => T;
}

export type Answer<T> = WholeAnswer<T> | StreamedAnswer<T>;

export function answered(format: Format, body: Uint8Array): Outcome {
  return { case: "providerResponse", value: create(ProviderResponseSchema, { format, body }) };
}

export function refused(error: { status: number; body: Uint8Array }): Outcome {
  return { case: "providerError", value: create(ProviderErrorSchema, error) };
}

export function thrown(error: unknown): WholeAnswer<never> {
  return {
    outcome: refused(providerError(error)),
    deliver: () => {
      throw error;
    },
  };
}

/**
 * What the caller gets: nothing, as an overflow can come as an HTTP 200; an answer that stopped for
 * length, which the window may have done; or a complete one. This only says which reports are worth
 * waiting for. The service says what they mean.
 */
export function worthOf({ case: kind, value }: Outcome): "nothing" | "cut off" | "complete" {
  if (kind === "providerError") return "nothing";
  const response = parsed(new TextDecoder().decode(value.body));
  if (!isObject(response)) return "complete";
  if (stoppedForLength(response)) return "cut off";
  // At the top, `message` is an error's, and `text` an echo of the request's settings.
  return holdsOutput({ ...response, message: null, text: null }) ? "complete" : "nothing";
}

const STOP_KEYS = ["finish_reason", "finishReason", "stop_reason", "stopReason", "status"];
const LENGTH_STOP = /^(length|max_tokens|model_context_window_exceeded|incomplete)$/i;

function stoppedForLength(response: Fields): boolean {
  return [response, response.choices, response.candidates]
    .flat()
    .filter(isObject)
    .flatMap((part) => STOP_KEYS.map((key) => part[key]))
    .some((reason) => typeof reason === "string" && LENGTH_STOP.test(reason));
}

// The names on the way from a response to its text and tool calls, in all the formats.
const CONTAINERS = ["choices", "candidates", "output", "message", "content", "parts"];
const OUTPUTS = [
  ...["tool_calls", "function_call", "functionCall", "toolUse", "call_id", "input"],
  ...["text", "refusal", "audio", "inlineData", "result"],
];

function holdsOutput(node: unknown): boolean {
  if (typeof node === "string") return node !== "";
  if (Array.isArray(node)) return node.some(holdsOutput);
  if (!isObject(node) || node.type === "reasoning" || node.thought === true) return false;
  return (
    CONTAINERS.some((key) => holdsOutput(node[key])) || OUTPUTS.some((key) => isFilled(node[key]))
  );
}

export function isFilled(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

/** The chunk that ends a Chat Completions stream when usage was asked for. */
export function isUsageChunk(event: unknown): boolean {
  const { usage, choices, error }: Fields = isObject(event) ? event : {};
  return Boolean(usage) && !isFilled(choices) && !error;
}

/** The same outcome, without the providers' keys that it may quote. */
export function redacted(outcome: Outcome, keys: string[]): Outcome {
  const body = withoutKeys(outcome.value.body, keys, { isError: outcome.case === "providerError" });
  return { ...outcome, value: { ...outcome.value, body } } as Outcome;
}
