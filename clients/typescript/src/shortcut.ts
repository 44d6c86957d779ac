/**
 * The one rule about fitting that a client knows: a request that only adds messages to the last one
 * is sent as the last body plus those messages. Any other request goes to Fit.
 */

import { RemedyKind } from "./generated/ctxbudget/v1/budget_pb.js";
import type { Draft } from "./wire/draft.js";
import { withoutMarkers } from "./wire/markers.js";
import { Message } from "./wire/message.js";

/** The messages that are sent in place of the harness's first `count`. */
interface Replacement {
  count: number;
  /** An index is read from each new request, so that the harness's cache markers move with it. */
  entries: (number | Message)[];
  remedies: RemedyKind[];
  bytes: number;
}

export class Shortcut {
  private constructor(
    private readonly settings: string,
    /** Digests, since the caller may go on to change its messages in place. */
    private readonly digests: string[],
    /** Empty where the last body was not priced as a whole. */
    readonly ticket: Uint8Array,
    /** Undefined where the harness's own messages were sent. */
    readonly replacement?: Replacement,
  ) {}

  /**
   * Remembers that `sent` went in place of `request`. `target` is the host and model. Undefined
   * where the request does not hold the history.
   */
  static of(
    request: Draft,
    target: string,
    sent: { draft: Draft; ticket: Uint8Array; remedies: RemedyKind[] },
  ): Shortcut | undefined {
    if (request.chained || !request.messages) return undefined;
    const replacement = replacementOf(request.messages, sent.draft.messages ?? [], sent.remedies);
    return new Shortcut(settingsOf(request, target), digestsOf(request), sent.ticket, replacement);
  }

  /** How many of the harness's messages the ticket has priced. */
  get count(): number {
    return this.digests.length;
  }

  isExtendedBy(request: Draft, target: string): boolean {
    const { messages } = request;
    if (!messages || this.settings !== settingsOf(request, target)) return false;
    return this.digests.every((digest, index) => messages[index]?.digest === digest);
  }

  /** For a request that extends it. Where nothing is replaced, this is the very same request. */
  bodyFor(request: Draft): Draft {
    if (!this.replacement) return request;
    const { count, entries } = this.replacement;
    const history = request.messages ?? [];
    const start = entries.flatMap((each) =>
      typeof each === "number" ? (history[each] ?? []) : each,
    );
    return request.withMessages(start.concat(history.slice(count)));
  }

  extendedTo(request: Draft, ticket: Uint8Array): Shortcut {
    return new Shortcut(this.settings, digestsOf(request), ticket, this.replacement);
  }
}

function replacementOf(
  history: Message[],
  sent: Message[],
  remedies: RemedyKind[],
): Replacement | undefined {
  if (sent.length === history.length && sent.every((each, at) => each === history[at])) {
    return undefined;
  }
  const indexes = new Map(history.map((message, index) => [message, index]));
  const entries = sent.map((message) => indexes.get(message) ?? held(message));
  return {
    count: history.length,
    entries,
    remedies: remedies.filter((kind) => kind !== RemedyKind.OUTPUT_LOWERED),
    bytes: entries.reduce<number>(
      (sum, each) => sum + (typeof each === "number" ? 8 : each.bytes),
      0,
    ),
  };
}

function settingsOf(request: Draft, target: string): string {
  return `${request.format} ${target} ${request.settingsDigest}`;
}

function digestsOf({ messages = [] }: Draft): string[] {
  return messages.map(({ digest }) => digest);
}

function held(message: Message): Message {
  // A copy, since a slice of a string keeps the whole request alive.
  return Message.ofJson(Buffer.from(withoutMarkers(message.json)).toString());
}
