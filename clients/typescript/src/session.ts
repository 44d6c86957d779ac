import { isMessage } from "@bufbuild/protobuf";
import { Calls, uncheckedDecision, type Link } from "./calls.js";
import { Conversation } from "./conversation.js";
import { isPassing } from "./errors.js";
import { FunctionProvider } from "./function-provider.js";
import {
  Format,
  Purpose,
  TokenUsageSchema,
  type RecordUsageResponse,
} from "./generated/ctxbudget/v1/budget_pb.js";
import { checkOptions, type Decision, type FittingOptions } from "./options.js";
import type { CallOptions } from "./service/connection.js";
import type { Report } from "./service/reports.js";
import { dump, load, newState } from "./state.js";
import { Step } from "./step.js";
import { answered, redacted, refused } from "./wire/answers.js";
import { Capture } from "./wire/capture.js";
import { Draft } from "./wire/draft.js";
import { lineOf, providerError, responseBody } from "./wire/sdk.js";

export interface SessionOptions extends FittingOptions {
  format: Format;
  /** From `save()`. */
  state?: string | undefined;
}

export interface RecordOptions extends CallOptions {
  /** The last one by default. Calls that overlap must name theirs. */
  decision?: Decision | undefined;
  purpose?: Purpose | undefined;
  /** Gives undefined at once. The report goes out in order, and its failure is only logged. */
  background?: boolean | undefined;
}

export class Session {
  readonly #link: Link;
  readonly #conversation: Conversation;
  readonly #format: Format;
  readonly #options: FittingOptions;
  #lastRequest: Draft | undefined;
  #lastWasUnchecked = false;

  /** @internal */
  constructor(link: Link, id: string, { format, state, ...options }: SessionOptions) {
    if (!(format > Format.UNSPECIFIED && format in Format)) {
      throw new TypeError("name the provider's API, as in { format: Format.OPENAI_CHAT }");
    }
    checkOptions(options);
    this.#link = link;
    this.#conversation = new Conversation(state ? load(state, id) : newState(id));
    this.#format = format;
    this.#options = options;
  }

  get id(): string {
    return this.#conversation.state.sessionId;
  }

  get generation(): number {
    return this.#conversation.state.generation;
  }

  /**
   * Makes the request fit, gives it to `call`, reports the answer and returns it.
   *
   * Pass the full history each time, as the SDK call's parameters or as JSON; it is not changed.
   * `call` gets a request of the same kind, and is also used for summaries, and again after a refusal
   * that fitting can cure. It may return the SDK's response or stream, or a `fetch` Response. What
   * it throws and fitting cannot cure is thrown as it came. Without the service, the request goes
   * out unchecked. Over a budget, an OverBudgetError is thrown and nothing goes out.
   */
  async send<R extends object | string, T>(
    request: R,
    call: (request: R) => T | PromiseLike<T>,
    { signal }: CallOptions = {},
  ): Promise<T> {
    const draft = this.#read(request);
    const background = this.#options.backgroundSummaries ?? false;
    const provider = new FunctionProvider(request, draft, call, { background, signal });
    return new Step(this.#calls({ signal, hurried: true }), draft, provider).run();
  }

  /** Takes the SDK call's parameters, or the request's JSON. */
  async decide(request: object | string, { signal }: CallOptions = {}): Promise<Decision> {
    const calls = this.#calls({ signal });
    let decision: Decision;
    try {
      const reply = await calls.decide(this.#read(request), { willFit: false });
      decision = { ...reply, unchecked: false };
    } catch (error) {
      if (!this.#passesOver(error)) throw error;
      decision = uncheckedDecision(error);
    }
    this.#lastWasUnchecked = decision.unchecked;
    calls.tell({ decision });
    return decision;
  }

  /**
   * Takes the SDK's response, its usage, an array of stream events, or an HTTP body. Gives
   * undefined where `failOpen` hides an outage, or where the request was not checked: that report
   * waits in the background, and is only charged.
   */
  async record(
    response: unknown,
    options: RecordOptions = {},
  ): Promise<RecordUsageResponse | undefined> {
    if (response instanceof Error) return this.recordError(response, options);
    return this.#report({ ...this.#about(options), outcome: this.#outcomeOf(response) }, options);
  }

  /** As `record`, for what the SDK threw, or for `{ status, body }`. */
  async recordError(
    error: unknown,
    options: RecordOptions = {},
  ): Promise<RecordUsageResponse | undefined> {
    const outcome = redacted(refused(providerError(error)), this.#lastRequest?.keys ?? []);
    return this.#report({ ...this.#about(options), outcome }, options);
  }

  /** Yields the stream's events, and records them when it ends, breaks or is left. */
  recordStream<T>(stream: AsyncIterable<T>, options: RecordOptions = {}): AsyncGenerator<T, void> {
    return this.#passOn(stream, this.#about(options), options);
  }

  /** Call once a summary of your own has replaced part of the history. Pruning needs no call. */
  compacted(): void {
    this.#conversation.compacted();
  }

  /** JSON for the `state` option. It holds no options, and no prompt text that can be read. */
  save(): string {
    return dump(this.#conversation.state);
  }

  #calls(call: CallOptions): Calls {
    return new Calls(this.#link, this.#conversation, this.#options, call);
  }

  #read(request: unknown): Draft {
    // Should the request be unreadable, the next response must not be held against an older one.
    this.#conversation.state.ticket = new Uint8Array();
    this.#lastWasUnchecked = false;
    return (this.#lastRequest = Draft.read(this.#format, request, this.#lastRequest));
  }

  #about({ decision, purpose = Purpose.ASSISTANT }: RecordOptions): Omit<Report, "outcome"> {
    const { ticket } = decision ?? this.#conversation.state;
    if (!(decision?.unchecked ?? this.#lastWasUnchecked)) return { ticket, purpose };
    return { ticket, purpose, unchecked: this.#calls({}).uncheckedCall(this.#lastRequest) };
  }

  #outcomeOf(response: unknown): Report["outcome"] {
    if (isMessage(response, TokenUsageSchema)) return { case: "usage", value: { ...response } };
    return redacted(answered(this.#format, responseBody(response)), this.#lastRequest?.keys ?? []);
  }

  async *#passOn<T>(
    stream: AsyncIterable<T>,
    about: Omit<Report, "outcome">,
    options: RecordOptions,
  ) {
    const capture = new Capture();
    const send = () =>
      this.#report({ ...about, outcome: this.#outcomeOf(capture.bytes()) }, options);
    let ended = false;
    try {
      for await (const event of stream) {
        capture.add(lineOf(event));
        yield event;
      }
      ended = true;
    } finally {
      // A failure to record must not hide why the stream ended.
      if (!ended) await send().catch(() => undefined);
    }
    await send();
  }

  async #report(report: Report, { background, signal }: RecordOptions) {
    const calls = this.#calls({ signal });
    try {
      if (report.ticket.length > 0 && !background) return await calls.report(report);
      if (report.ticket.length > 0 || report.unchecked) calls.reportLater(report);
    } catch (error) {
      if (!this.#passesOver(error)) throw error;
    }
    return undefined;
  }

  #passesOver(error: unknown): error is Error {
    return isPassing(error) && this.#link.failOpen;
  }
}
