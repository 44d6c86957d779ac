/**
 * One model call of an agent. `session.send` and `client.fetch()` both run this.
 *
 * The request is made to fit, and goes out. A complete answer is reported in the background. Any
 * other is reported at once, since the service may answer that fitting again can cure it.
 */

import { create } from "@bufbuild/protobuf";
import { NO_TICKET, type Calls } from "./calls.js";
import { isPassing } from "./errors.js";
import {
  Action,
  Cause,
  DecideResponseSchema,
  Purpose,
} from "./generated/ctxbudget/v1/budget_pb.js";
import { Preparation, type Prepared } from "./preparation.js";
import type { Provider } from "./provider.js";
import type { Report } from "./service/reports.js";
import {
  answered,
  redacted,
  thrown,
  worthOf,
  type Answer,
  type Outcome,
  type StreamedAnswer,
} from "./wire/answers.js";
import type { Draft } from "./wire/draft.js";

const MOST_RESENDS = 4;
const BAD_REQUEST = [400, 422];
const USAGE_OPTION = /stream_options|include_usage/;
const LEFT_UNCURED = create(DecideResponseSchema, {
  action: Action.COMPACT,
  cause: Cause.PROVIDER_REFUSED,
  explanation: "The provider refused the request, which would have been fitted and sent again.",
});

interface Sent<T> {
  answer: Answer<T>;
  worth: ReturnType<typeof worthOf>;
  decideAgain: boolean;
}

export class Step<T> {
  constructor(
    private readonly calls: Calls,
    private readonly request: Draft,
    private readonly provider: Provider<T>,
  ) {}

  async run(): Promise<T> {
    let last: Answer<T> | undefined;
    // An answer that was cut off is better than any failure to get a complete one.
    let cutOff: Answer<T> | undefined;
    for (let resends = 0; ; resends++) {
      const prepared = await new Preparation(this.calls, this.request, this.provider).run();
      if ("deliver" in prepared) return (cutOff ?? prepared).deliver();
      if (last && !prepared.fits) return (cutOff ?? last).deliver();
      const { answer, worth, decideAgain } = await this.#send(prepared);
      if (worth === "cut off") cutOff = answer;
      last = answer;
      if (decideAgain && prepared.decision?.observing)
        this.calls.tell({ decision: { ...LEFT_UNCURED, unchecked: false }, observed: true });
      const mayResend = this.#mayChange(prepared) && resends < MOST_RESENDS;
      if (!decideAgain || !mayResend) return ((worth === "nothing" && cutOff) || answer).deliver();
    }
  }

  #mayChange({ decision }: Prepared): boolean {
    return decision !== undefined && !decision.observing && !this.provider.signed;
  }

  /** A Chat Completions stream has usage only if the request asks, which some hosts refuse. */
  async #send(prepared: Prepared): Promise<Sent<T>> {
    const [servers, server] = [this.calls.link.takesUsageOption, this.calls.targetOf(this.request)];
    const mayAsk = this.#mayChange(prepared) && servers.get(server) !== false;
    const asking = mayAsk && !prepared.decision?.streamsUsage && prepared.draft.askingForUsage();
    const ask = (draft: Draft) =>
      this.provider
        .ask(draft, { hideUsageChunk: draft === asking, remedies: prepared.remedies })
        .catch(thrown);
    if (!asking) return this.#report(prepared, await ask(prepared.draft));

    const first = await ask(asking);
    if (first.outcome?.case !== "providerError") {
      servers.set(server, true);
      return this.#report(prepared, first);
    }
    const { status, body } = first.outcome.value;
    if (!USAGE_OPTION.test(new TextDecoder().decode(body))) {
      const sent = await this.#report(prepared, first);
      if (sent.decideAgain || servers.has(server) || !BAD_REQUEST.includes(status)) return sent;
    }
    // The host named the option, or has never taken it and gave no other reason that we know.
    const second = await ask(prepared.draft);
    if (second.outcome?.case !== "providerError") servers.set(server, false);
    return this.#report(prepared, second);
  }

  async #report(prepared: Prepared, answer: Answer<T>): Promise<Sent<T>> {
    const { calls } = this;
    const reportOf = reporter(calls, prepared, this.provider.keys);
    if (!answer.outcome) {
      reportWhenEnded(calls, answer, this.request, reportOf);
      return { answer, worth: "complete", decideAgain: false };
    }
    const [report, worth] = [reportOf(answer.outcome), worthOf(answer.outcome)];
    if (worth !== "complete" && prepared.decision) {
      try {
        return { answer, worth, decideAgain: (await calls.report(report)).decideAgain };
      } catch (error) {
        if (!isPassing(error) && !calls.call.signal?.aborted) {
          calls.link.log.warn("a report was lost", error);
          return { answer, worth, decideAgain: false };
        }
      }
    }
    calls.reportLater(report);
    return { answer, worth, decideAgain: false };
  }
}

// These two are apart from Step, so that a long stream keeps no part of the prompt alive.

function reporter(calls: Calls, { decision, partial, draft }: Prepared, keys: string[]) {
  const ticket = decision?.ticket ?? NO_TICKET;
  const unchecked = ticket.length > 0 ? undefined : calls.uncheckedCall(draft);
  return (outcome: Outcome): Report => {
    // The usage of more than the ticket priced must not become the anchor.
    const purpose =
      partial && outcome.case === "providerResponse" ? Purpose.OTHER : Purpose.ASSISTANT;
    return { ticket, unchecked, purpose, outcome: redacted(outcome, keys) };
  };
}

function reportWhenEnded(
  calls: Calls,
  { stream, capture }: StreamedAnswer<unknown>,
  { format }: Draft,
  reportOf: (outcome: Outcome) => Report,
): void {
  calls.link.reports.whenEnded(stream, capture, () => {
    calls.reportLater(reportOf(answered(format, capture.bytes())));
  });
}
