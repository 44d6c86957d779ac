/** One fitting: Fit, then the summary calls that it asks for, then Fit again, until it is done. */

import { randomUUID } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { create } from "@bufbuild/protobuf";
import type { Calls } from "./calls.js";
import {
  DecideResponseSchema,
  FitStatus,
  SummaryAnswerSchema,
  type DecideResponse,
  type FitRequest,
  type FitResponse,
  type SummaryAnswer,
  type SummaryCall,
} from "./generated/ctxbudget/v1/budget_pb.js";
import type { Provider } from "./provider.js";
import type { Endings } from "./summaries.js";
import { FOREVER_MS, waitFor } from "./waiting.js";
import { redacted, thrown, type WholeAnswer } from "./wire/answers.js";
import type { Draft } from "./wire/draft.js";

const SUMMARY_TIMEOUT_MS = 300_000;
const LONGEST_WAIT_MS = 600_000;
// The service ends the rounds far sooner. This only guards against one that does not.
const MOST_ROUNDS = 1000;
const LOGGED_WARNINGS: Partial<Record<string, string>> = {
  SUMMARY_FAILED: "no summary",
  HISTORY_UNSTABLE: "summaries are being thrown away",
};

export interface LastRound<T> {
  reply: FitResponse;
  /** The summary call whose reply the harness gets, should the request be unable to go without it. */
  failed?: WholeAnswer<T> | undefined;
}

export class Rounds<T> {
  constructor(
    private readonly calls: Calls,
    private readonly provider: Provider<T>,
    /** Called before a step begins to wait for summary calls. */
    private readonly onWaiting: (decision: DecideResponse) => void,
  ) {}

  /** Throws if the service fails, or if the caller aborts. */
  async run(draft: Draft, withheldBytes: number): Promise<LastRound<T>> {
    const { conversation, call } = this.calls;
    const callerId = randomUUID();
    for (const until = Date.now() + LONGEST_WAIT_MS; Date.now() < until;) {
      conversation.summaryEnded = false;
      const underWay = conversation.summaryUnderWay;
      const abilities = {
        ...this.provider.abilities,
        callerId,
        summaryUnderWay: Boolean(underWay),
      };
      const request = this.calls.fitRequest(draft, abilities, withheldBytes);
      let last: LastRound<T> = { reply: await this.#fit(request) };
      if (last.reply.status === FitStatus.SUMMARY_NEEDED)
        last = await this.#inForeground(request, last.reply);
      const { reply } = last;
      if (reply.summaryCalls.length > 0) conversation.leaveRunning(this.#start(request, reply));
      if (reply.status !== FitStatus.WAIT) return last;
      await waitFor(underWay, reply.waitMs, call.signal);
    }
    throw new RangeError("another caller's summary did not come in ten minutes");
  }

  /** An abort ends only the waiting, so that the SDK's retry finds the work done or under way. */
  async #inForeground(request: FitRequest, first: FitResponse): Promise<LastRound<T>> {
    const { conversation, call } = this.calls;
    if (first.decision) this.onWaiting(first.decision);
    const work = this.#start(request, first);
    await waitFor(work, FOREVER_MS, call.signal);
    if (call.signal?.aborted) conversation.leaveRunning(work);
    call.signal?.throwIfAborted();
    const result = await work;
    if ("error" in result) throw result.error;
    return result;
  }

  #start(request: FitRequest, first: FitResponse) {
    const { summaries, log } = this.calls.link;
    return summaries.run((endings) =>
      this.#summarise(request, first, endings).catch((error: unknown) => {
        if (!endings.abandoned.aborted) log.warn("a summary was not finished", error);
        return { error };
      }),
    );
  }

  async #summarise(request: FitRequest, first: FitResponse, { abandoned, cutOff }: Endings) {
    // The agent's own request goes first, for a server that takes one at a time.
    if (first.status === FitStatus.FITS) await setImmediate();
    let reply = first;
    for (let count = 0; count < MOST_ROUNDS; count++) {
      const { continuation, summaryCalls } = reply;
      const answers = await Promise.all(summaryCalls.map((call) => this.#ask(call, abandoned)));
      const summaryAnswers = answers.map((answer) => this.#forService(answer));
      reply = await this.#fit({ ...request, continuation, summaryAnswers }, cutOff, first);
      const failed = answers.find((each) => each?.outcome.case === "providerError") ?? answers[0];
      if (reply.status !== FitStatus.SUMMARY_NEEDED) return { reply, failed };
      abandoned.throwIfAborted();
    }
    throw new RangeError(`fitting did not end in ${MOST_ROUNDS} rounds`);
  }

  /** It ends with the timeout even where the call takes no notice of its signal. */
  #ask(call: SummaryCall, abandoned: AbortSignal): Promise<WholeAnswer<T> | undefined> {
    const { summaryTimeoutMs = SUMMARY_TIMEOUT_MS } = this.calls.options;
    if (abandoned.aborted) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const controller = new AbortController();
      const end = (answer: WholeAnswer<T> | undefined) => {
        clearTimeout(timer);
        abandoned.removeEventListener("abort", giveUp);
        resolve(answer);
        controller.abort();
      };
      const giveUp = () => {
        end(undefined);
      };
      const fail = (error: unknown) => {
        end(thrown(error));
      };
      const timer = setTimeout(() => {
        fail(
          new DOMException(
            `the summary call timed out after ${summaryTimeoutMs} ms`,
            "TimeoutError",
          ),
        );
      }, summaryTimeoutMs).unref();
      abandoned.addEventListener("abort", giveUp);
      this.provider.summarise(call, controller.signal).then(end, fail);
    });
  }

  #forService(answer: WholeAnswer<T> | undefined): SummaryAnswer {
    if (!answer) return create(SummaryAnswerSchema);
    const { case: kind, value } = redacted(answer.outcome, this.provider.keys);
    const outcome =
      kind === "providerError"
        ? { case: "error" as const, value }
        : { case: "response" as const, value };
    return create(SummaryAnswerSchema, { outcome });
  }

  /** `cause` is the answer that first asked for summary calls. */
  async #fit(request: FitRequest, signal?: AbortSignal, cause?: FitResponse): Promise<FitResponse> {
    const reply = await this.calls.fit(request, signal);
    const decision = { ...(cause?.decision ?? create(DecideResponseSchema)), unchecked: false };
    for (const summary of reply.summaryCosts) this.calls.tell({ summary, decision });
    for (const { code, message } of reply.decision?.measurement?.warnings ?? []) {
      const consequence = LOGGED_WARNINGS[code];
      if (consequence) this.calls.link.log.warn(consequence, message);
    }
    return reply;
  }
}
