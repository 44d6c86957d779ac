/** A conversation's calls to the service, which use and update what it knows. */

import { randomUUID } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { status } from "@grpc/grpc-js";
import { RESPONSES_KEPT, type Conversation } from "./conversation.js";
import { hasStatus } from "./errors.js";
import {
  Action,
  DecideResponseSchema,
  FitRequestSchema,
  Format,
  UncheckedCallSchema,
  type Abilities,
  type DecideResponse,
  type FitRequest,
  type FitResponse,
  type RecordUsageResponse,
  type RemedyKind,
  type UncheckedCall,
} from "./generated/ctxbudget/v1/budget_pb.js";
import type { Log } from "./log.js";
import type { Decision, FittingOptions, News } from "./options.js";
import type { CallOptions } from "./service/connection.js";
import type { Report, Reports } from "./service/reports.js";
import type { Rpcs } from "./service/rpc.js";
import { Shortcut } from "./shortcut.js";
import type { Summaries } from "./summaries.js";
import type { Draft } from "./wire/draft.js";

const RESPONSE_IDS: Partial<Record<Format, RegExp>> = {
  [Format.OPENAI_RESPONSES]: /"id"\s*:\s*"(resp_[\w=+/-]+)"/,
  [Format.ANTHROPIC_MESSAGES]: /"id"\s*:\s*"(msg_[\w=+/-]+)"/,
};
export const NO_TICKET = new Uint8Array();

/** What all the conversations of a client share. */
export interface Link {
  rpcs: Rpcs;
  failOpen: boolean;
  reports: Reports;
  summaries: Summaries;
  log: Log;
  /** By host and model, whether it takes `stream_options`, where that is known. */
  takesUsageOption: Map<string, boolean>;
}

/** Each call throws a ServiceError if it fails. */
export class Calls {
  constructor(
    readonly link: Link,
    readonly conversation: Conversation,
    readonly options: FittingOptions,
    readonly call: CallOptions,
  ) {}

  /** The host and the model that serve the request. */
  targetOf(request: Draft): string {
    return `${this.options.host ?? ""} ${this.options.model ?? request.model}`;
  }

  /** Undefined unless the request only adds messages to the last one. */
  shortcutFor(request: Draft): Shortcut | undefined {
    const { shortcut } = this.conversation;
    return shortcut?.isExtendedBy(request, this.targetOf(request)) ? shortcut : undefined;
  }

  /** Remembers what goes out for the harness's request. */
  remember(
    request: Draft,
    sent: { draft: Draft; ticket: Uint8Array; remedies: RemedyKind[] },
  ): void {
    this.conversation.state.ticket = sent.ticket;
    this.conversation.shortcut = Shortcut.of(request, this.targetOf(request), sent);
  }

  async earlierReports(): Promise<void> {
    const { state } = this.conversation.relatives.at(-1) ?? this.conversation;
    await this.link.reports.earlier(state.sessionId, this.call.signal);
  }

  /** Asks about a request as it stands, and sends only its new messages where it can. */
  async decide(request: Draft, { willFit }: { willFit: boolean }): Promise<DecideResponse> {
    await this.earlierReports();
    const followed = this.conversation.state.responses.findLast(({ id }) => id === request.follows);
    const shortcut = this.shortcutFor(request);
    let reply: DecideResponse | undefined;
    if (followed) {
      reply = await this.#decideAfter(followed.ticket, request, request.whole(), willFit);
    } else if (shortcut && !shortcut.replacement) {
      reply = await this.decideAppended(request, shortcut, willFit);
      // A harness that compacts by hand needs `plan` or `shrink`, which only the whole prompt gives.
      const needsPlan = reply?.action === Action.COMPACT || reply?.action === Action.CANNOT_FIT;
      if (needsPlan && !willFit) reply = undefined;
    }
    const whole = () => ({ ...this.#fields(request, request.whole()), willFit });
    reply ??= await this.link.rpcs.decide(whole(), this.call);
    this.remember(request, { draft: request, ticket: reply.ticket, remedies: [] });
    return reply;
  }

  /** Undefined means that the shortcut's ticket cannot be extended. */
  async decideAppended(request: Draft, { ticket, count }: Shortcut, willFit: boolean) {
    if (ticket.length === 0) return undefined;
    return this.#decideAfter(ticket, request, request.after(count), willFit);
  }

  /** For a request that is not to be priced, the service gets a body that it cannot read. */
  async decideUnread(request: Draft): Promise<DecideResponse> {
    const fields = this.#fields(request, Buffer.from("unread"));
    return this.link.rpcs.decide({ ...fields, willFit: true }, this.call);
  }

  /** The first round of a fitting. The later ones repeat it. */
  fitRequest(draft: Draft, abilities: Omit<Abilities, "$typeName">, withheldBytes: number) {
    const { summaries, summaryModel, shortenUserMessages } = this.options;
    return create(FitRequestSchema, {
      ...this.#fields(draft, draft.whole()),
      noSummaries: summaries === false,
      summaryModel,
      shortenUserMessages,
      views: this.conversation.offeredViews,
      naming: this.conversation.naming,
      abilities,
      withheldBytes: BigInt(withheldBytes),
    });
  }

  async fit(request: FitRequest, signal = this.call.signal): Promise<FitResponse> {
    // A round that brings a summary, which is paid for, is given the whole timeout.
    const hurried = request.continuation.length === 0;
    const reply = await this.link.rpcs.fit(request, { hurried, signal });
    this.conversation.learn(reply);
    return reply;
  }

  async report(report: Report): Promise<RecordUsageResponse> {
    const id = this.#noteResponse(report);
    await this.earlierReports();
    const { sessionId, lesson } = this.conversation.state;
    const reply = await this.link.reports.send(sessionId, { ...report, lesson }, this.call);
    this.#recorded(id, reply);
    return reply;
  }

  reportLater(report: Report): void {
    const id = this.#noteResponse(report);
    const { sessionId, lesson } = this.conversation.state;
    this.link.reports.add(sessionId, { ...report, lesson }, (reply) => {
      this.#recorded(id, reply);
    });
  }

  /** Stands for the ticket in the report of a call that was sent without the service. */
  uncheckedCall(request: Draft | undefined): UncheckedCall {
    const { model = request?.model, host, labels } = this.options;
    const textBytes = BigInt(request?.textBytes ?? 0);
    return create(UncheckedCallSchema, { id: randomUUID(), model, host, labels, textBytes });
  }

  /** Calls the harness's callback at once. Its failure, now or later, is only logged. */
  tell(news: News): void {
    const { onEvent } = this.options;
    if (!onEvent) return;
    new Promise((resolve) => {
      resolve(onEvent({ sessionId: this.conversation.state.sessionId, ...news }));
    }).catch((error: unknown) => {
      this.link.log.warn("onEvent failed", error);
    });
  }

  async #decideAfter(ticket: Uint8Array, draft: Draft, body: Uint8Array, willFit: boolean) {
    try {
      return await this.link.rpcs.decide(
        { ...this.#fields(draft, body, ticket), willFit },
        this.call,
      );
    } catch (error) {
      if (hasStatus(error, status.FAILED_PRECONDITION)) return undefined;
      throw error;
    }
  }

  /** What Decide and Fit both take. */
  #fields(draft: Draft, body: Uint8Array, afterTicket?: Uint8Array) {
    this.conversation.usesThread ||= draft.fields.has("thread");
    const { sessionId, generation, lesson } = this.conversation.state;
    const { model, host, policy, labels, observe } = this.options;
    const { contextWindow, compactAtTokens, maxOutputTokens, toolReserveTokens } = this.options;
    const content = { case: "providerRequest", value: { format: draft.format, body } } as const;
    return {
      ...{ sessionId, generation: BigInt(generation), prompt: { content, afterTicket } },
      ...{ model, host, policy, labels, observe, lesson },
      ...{ contextWindow, compactAtTokens, maxOutputTokens, toolReserveTokens },
    };
  }

  /** The id of the reported response, if a later request may follow it. */
  #noteResponse({ outcome }: Report): string | undefined {
    const { conversation } = this;
    if (outcome.case !== "providerResponse") return undefined;
    const { format, body } = outcome.value;
    if (format !== Format.OPENAI_RESPONSES && !conversation.usesThread) return undefined;
    const found = RESPONSE_IDS[format]?.exec(new TextDecoder().decode(body))?.[1];
    // A copy, since a slice of a string keeps the whole response alive.
    const id = found && Buffer.from(found).toString();
    if (id) conversation.answers = [...conversation.answers, id].slice(-RESPONSES_KEPT);
    conversation.answerIsKept = Boolean(id);
    return id;
  }

  #recorded(id: string | undefined, { nextTicket: ticket, lesson }: RecordUsageResponse): void {
    const { state } = this.conversation;
    state.lesson = lesson;
    if (!id || ticket.length === 0) return;
    state.responses = [...state.responses, { id, ticket }].slice(-RESPONSES_KEPT);
  }
}

export function uncheckedDecision(cause: unknown): Decision {
  const explanation = `Unchecked: ${cause instanceof Error ? cause.message : String(cause)}`;
  const passed = create(DecideResponseSchema, { action: Action.CONTINUE, explanation });
  return { ...passed, unchecked: true };
}
