/**
 * Finds what to send for the harness's request.
 *
 * 1. If it only adds messages to the last one, that is the shortcut's body, once Decide has agreed.
 * 2. Otherwise Fit is given the whole history, and answers with the body.
 * 3. If the service fails, it is the shortcut's body where there is one, or the request as it came.
 */

import { status } from "@grpc/grpc-js";
import { NO_TICKET, uncheckedDecision, type Calls } from "./calls.js";
import { hasStatus } from "./errors.js";
import {
  Action,
  FitStatus,
  Naming,
  type DecideResponse,
  type FitResponse,
  type RemedyKind,
} from "./generated/ctxbudget/v1/budget_pb.js";
import type { Provider } from "./provider.js";
import { Rounds } from "./rounds.js";
import type { Shortcut } from "./shortcut.js";
import { Draft, sizeOf } from "./wire/draft.js";
import type { Message } from "./wire/message.js";

// Of the service's 32 MiB, the rest is left for the answers to summary calls.
const PROMPT_BYTES = 28 * 2 ** 20;
const MOST_PIECES = 100;

export interface Prepared {
  draft: Draft;
  remedies: RemedyKind[];
  /** Undefined if the request goes out unchecked. */
  decision?: DecideResponse | undefined;
  /** Whether the service expects the provider to take it. */
  fits: boolean;
  /** The decision is about its first messages alone. */
  partial?: boolean;
}

/** Nothing is sent. `deliver` returns or throws what the caller gets instead. */
export interface Stopped<T> {
  deliver: () => T;
}

type Body = Pick<Prepared, "draft" | "remedies">;

export class Preparation<T> {
  #toldDecision = false;

  constructor(
    private readonly calls: Calls,
    private readonly request: Draft,
    private readonly provider: Provider<T>,
  ) {}

  /** Only the caller's abort is thrown. */
  async run(): Promise<Prepared | Stopped<T>> {
    const { calls, request } = this;
    if (this.provider.onlyCharged) return this.#unpriced();
    const shortcut = this.provider.signed ? undefined : calls.shortcutFor(request);
    try {
      if (request.chained || this.provider.signed) return await this.#decideFirst();
      await calls.earlierReports();
      return (shortcut && (await this.#extend(shortcut))) ?? (await this.#fitHistory(shortcut));
    } catch (error) {
      calls.call.signal?.throwIfAborted();
      calls.link.log.warn("requests go on without the service", error);
      calls.tell({ decision: uncheckedDecision(error) });
      if (shortcut) calls.conversation.shortcut = shortcut.extendedTo(request, NO_TICKET);
      return { ...this.#bodyBy(shortcut), fits: false };
    }
  }

  /** The service refuses it where a budget is spent, and otherwise answers with an error. */
  async #unpriced(): Promise<Prepared | Stopped<T>> {
    const decision = await this.calls.decideUnread(this.request).catch(() => undefined);
    const body = this.#bodyBy();
    return decision?.refusal ? this.#settle(body, decision, false) : { ...body, fits: false };
  }

  /** For a request that does not hold its history, or cannot be changed. */
  async #decideFirst(): Promise<Prepared | Stopped<T>> {
    const { calls, request } = this;
    const decision = await calls.decide(request, { willFit: true });
    // The service now holds tickets of this session, so it must keep its id.
    if (calls.conversation.naming === Naming.PROPOSED) calls.conversation.naming = Naming.MADE_UP;
    const needsFit = decision.fitNeeded && !decision.refusal && !this.provider.signed;
    if (!needsFit) return this.#settle(this.#bodyBy(), decision, !decision.fitNeeded);
    if (decision.action !== Action.CONTINUE) this.#tell(decision);
    const fitted = await this.#fit(this.#bodyBy());
    if ("deliver" in fitted || !request.follows) return fitted;
    // Fit's ticket leaves out the history that the provider keeps.
    if (fitted.draft === request) return { ...fitted, decision };
    const again = await calls.decide(fitted.draft, { willFit: true }).catch(() => fitted.decision);
    return { ...fitted, decision: again };
  }

  /** Undefined where Fit is needed. */
  async #extend(shortcut: Shortcut): Promise<Prepared | Stopped<T> | undefined> {
    const { calls, request } = this;
    const addedBytes = sizeOf(request.messages?.slice(shortcut.count) ?? []);
    if (calls.conversation.summaryEnded || addedBytes > PROMPT_BYTES) return undefined;
    const decision = await calls.decideAppended(request, shortcut, true);
    if (!decision || (decision.observing && shortcut.replacement)) return undefined;
    if (decision.fitNeeded && !decision.refusal) {
      if (decision.action !== Action.CONTINUE) this.#tell(decision);
      return undefined;
    }
    if (!decision.refusal) {
      calls.conversation.shortcut = shortcut.extendedTo(request, decision.ticket);
      calls.conversation.state.ticket = decision.ticket;
    }
    return this.#settle(this.#bodyBy(shortcut), decision, true);
  }

  /** Where the whole history is too large for the service, the shortcut's body stands for it. */
  async #fitHistory(shortcut: Shortcut | undefined): Promise<Prepared | Stopped<T>> {
    if (!shortcut?.replacement) return this.#fit(this.#bodyBy());
    if (this.request.bytes <= this.#room) {
      try {
        return await this.#fit(this.#bodyBy());
      } catch (error) {
        if (!hasStatus(error, status.RESOURCE_EXHAUSTED)) throw error;
      }
    }
    return this.#fit(this.#bodyBy(shortcut));
  }

  /** A body past the limit is fed in pieces: each time, all that has been fitted and some more. */
  async #fit({ draft, remedies }: Body): Promise<Prepared | Stopped<T>> {
    const { calls, request } = this;
    const rounds = new Rounds(calls, this.provider, (decision) => {
      if (!this.#toldDecision) this.#tell(decision);
    });
    for (let count = 0; count < MOST_PIECES; count++) {
      const [piece, rest] = split(draft, this.#room);
      const { reply, failed } = await rounds.run(piece, sizeOf(rest));
      const { status: outcome, decision } = reply;
      if (outcome === FitStatus.SUMMARY_UNAVAILABLE && failed) return failed;
      if (!decision) break;
      if (outcome !== FitStatus.FITS) {
        const partial = rest.length > 0 || draft !== request;
        return this.#settle({ ...this.#bodyBy(), partial }, decision, false);
      }
      calls.conversation.state.generation = Number(reply.generation);
      for (const remedy of reply.remedies)
        if (!remedy.reused) calls.tell({ remedy, observed: false });
      for (const remedy of reply.observed) calls.tell({ remedy, observed: true });
      if (reply.body.length > 0 && !decision.observing) {
        draft = bodyOf(reply, piece, rest);
        remedies = [...new Set([...remedies, ...reply.remedies.map(({ kind }) => kind)])];
        if (rest.length > 0) continue;
      }
      const partial = rest.length > 0;
      calls.remember(request, { draft, remedies, ticket: partial ? NO_TICKET : decision.ticket });
      return this.#settle({ draft, remedies, partial }, decision, true);
    }
    throw new RangeError("Fit gave no request to send");
  }

  #settle(body: Omit<Prepared, "fits">, decision: DecideResponse, fits: boolean) {
    this.#tell(decision);
    const { refusal } = decision;
    return refusal ? { deliver: () => this.provider.refuse(refusal) } : { ...body, decision, fits };
  }

  /** With no shortcut, the request as it came. */
  #bodyBy(shortcut?: Shortcut): Body {
    const draft = shortcut?.bodyFor(this.request) ?? this.request;
    return { draft, remedies: shortcut?.replacement?.remedies ?? [] };
  }

  get #room(): number {
    const views = this.calls.conversation.offeredViews;
    return views.reduce((room, { sealed }) => room - sealed.length, PROMPT_BYTES);
  }

  #tell(decision: DecideResponse): void {
    this.#toldDecision = true;
    this.calls.tell({ decision: { ...decision, unchecked: false } });
  }
}

/** As many leading messages as there is room for, and the rest. */
function split(draft: Draft, room: number): [Draft, Message[]] {
  if (draft.bytes <= room) return [draft, []];
  const { messages = [] } = draft;
  let left = room - draft.withMessages([]).bytes;
  if (messages.length === 0 || messages.some(({ bytes }) => bytes >= left)) {
    throw new RangeError(`one part of the request is past the service's limit of ${room} bytes`);
  }
  const end = messages.findIndex(({ bytes }) => (left -= bytes + 1) < 0);
  return [draft.withMessages(messages.slice(0, end)), messages.slice(end)];
}

/** A message that Fit left alone stays the very same one, so that it can be traced to the history. */
function bodyOf({ body, origins }: FitResponse, piece: Draft, rest: Message[]): Draft {
  const [fitted, before] = [Draft.read(piece.format, body), piece.messages];
  const messages = fitted.messages?.map((each, at) => before?.[origins[at] ?? -1] ?? each);
  return messages ? fitted.withMessages(messages.concat(rest)) : fitted;
}
