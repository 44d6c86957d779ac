/** The provider of `session.send`: a function of the caller's, usually around an SDK. */

import { OverBudgetError } from "./errors.js";
import {
  Streaming,
  type BudgetRefusal,
  type SummaryCall,
} from "./generated/ctxbudget/v1/budget_pb.js";
import { readWhole, watchResponse } from "./http/responses.js";
import type { Asking, Provider } from "./provider.js";
import { answered, refused, type Answer, type WholeAnswer } from "./wire/answers.js";
import { Draft } from "./wire/draft.js";
import { streamOf, watchEvents } from "./wire/events.js";
import { asJson, asParameters } from "./wire/outgoing.js";
import { encode, isObject, responseBody, type Fields } from "./wire/sdk.js";

export class FunctionProvider<R, T> implements Provider<T> {
  readonly signed = false;
  readonly keys: string[];
  readonly abilities: Provider<T>["abilities"];
  // As they were at the step, which a summary may outlive.
  readonly #parameters: Fields;

  constructor(
    private readonly request: R,
    private readonly original: Draft,
    private readonly call: (request: R) => T | PromiseLike<T>,
    private readonly options: { background: boolean; signal: AbortSignal | undefined },
  ) {
    const { background } = options;
    this.keys = original.keys;
    // Unless it says so, the caller has not promised that its function can be called twice at once.
    this.abilities = { parallel: background, background, streaming: Streaming.IF_REFUSED };
    this.#parameters = isObject(request) && !(request instanceof Uint8Array) ? { ...request } : {};
  }

  async ask(draft: Draft, { hideUsageChunk }: Asking): Promise<Answer<T>> {
    const { format } = draft;
    const response = await this.call(this.#inCallersForm(draft));
    if (response instanceof Response) {
      const streamed = draft.value("stream") === true;
      return (await watchResponse(response, { format, streamed, hideUsageChunk })) as Answer<T>;
    }
    const source = streamOf(response);
    if (!source)
      return { outcome: answered(format, bodyOrNothing(response)), deliver: () => response };
    const { stream, reading, capture, refusal } = await watchEvents(source, hideUsageChunk);
    const deliver = () => (source === response ? stream : { ...response, stream }) as T;
    return refusal ? { outcome: refused(refusal), deliver } : { stream: reading, capture, deliver };
  }

  async summarise({ body }: SummaryCall): Promise<WholeAnswer<T> | undefined> {
    const { format } = this.original;
    try {
      const response = await this.call(this.#inCallersForm(Draft.read(format, body)));
      if (response instanceof Response)
        return (await readWhole(response, format)) as WholeAnswer<T>;
      const stream = streamOf(response);
      const lines: string[] = [];
      for await (const event of stream ?? []) lines.push(encode(event));
      const whole = bodyOrNothing(stream ? lines.join("\n") : response);
      return { outcome: answered(format, whole), deliver: () => response };
    } catch (error) {
      // The function is likely to obey the request's signal, and that is no fault of the provider's.
      if (this.options.signal?.aborted) return undefined;
      throw error;
    }
  }

  refuse(refusal: BudgetRefusal): never {
    throw new OverBudgetError(refusal);
  }

  #inCallersForm(draft: Draft): R {
    const { request, original } = this;
    if (draft === original) return request;
    if (typeof request === "string") return asJson(draft, original) as R;
    if (request instanceof Uint8Array) return Buffer.from(asJson(draft, original)) as R;
    return asParameters(draft, original, this.#parameters) as R;
  }
}

/** An answer is paid for, so the caller gets it even if it cannot be written as JSON. */
function bodyOrNothing(response: unknown): Uint8Array {
  try {
    return responseBody(response);
  } catch {
    return new Uint8Array();
  }
}
