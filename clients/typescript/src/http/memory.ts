/**
 * Tells which conversation an HTTP request belongs to, so that agents need no ids.
 *
 * A request goes on with an idle conversation whose last request it adds to. Any other starts a new
 * one, which offers Fit the views of those most like it, and which Fit may know to be one of them.
 * A wrong guess can cost accuracy for a step, but never shows one agent another's history: the
 * service opens a view only for the history that it was made from.
 */

import { randomUUID } from "node:crypto";
import { Conversation } from "../conversation.js";
import { Naming } from "../generated/ctxbudget/v1/budget_pb.js";
import { newState } from "../state.js";
import type { Draft } from "../wire/draft.js";
import { dumpMemory, loadMemory, type Marks } from "./saved-memory.js";
import { isSame, keyAt, likeness, trailOf, version1KeysOf, type Trail } from "./trail.js";

const MOST_BYTES = 64 * 2 ** 20;
const BYTES_PER_DIGEST = 64;
const MOST_RELATIVES = 3;

interface Held extends Marks {
  conversation: Conversation;
  /** How many of its requests are waiting for an answer. */
  waiting: number;
  steps: number;
  bytes: number;
}

export interface Arrival {
  request: Draft;
  /** From the header. */
  name: string | undefined;
  origin: string;
  scope: string;
}

export class Memory {
  // Longest idle first.
  readonly #all = new Set<Held>();
  readonly #byKey = new Map<string, Set<Held>>();
  // By a message's digest, the conversation that sent it last.
  readonly #senders = new Map<string, Held>();
  #fromVersion1 = 0;
  #bytes = 0;

  constructor(
    private readonly mostConversations: number,
    saved?: string,
  ) {
    if (!(mostConversations >= 1)) throw new RangeError("maxConversations must be at least 1");
    for (const { state, ...marks } of saved ? loadMemory(saved) : []) {
      const conversation = new Conversation(
        state,
        marks.named ? Naming.UNSPECIFIED : Naming.MADE_UP,
      );
      this.#add({ ...marks, conversation, waiting: 0, steps: 1, bytes: 0 });
    }
  }

  /** Runs `step` on the conversation that the request belongs to. */
  async within<T>(arrival: Arrival, step: (conversation: Conversation) => Promise<T>): Promise<T> {
    const trail = trailOf(arrival.request, arrival.scope);
    const held = this.#find(arrival, trail) ?? this.#create(arrival, trail);
    // At once, so that an SDK's retry finds it even if this step is aborted.
    this.#remove(held);
    this.#add(Object.assign(held, { trail, version1: undefined }));
    held.waiting += 1;
    held.steps += 1;
    held.conversation.answerIsKept = false;
    try {
      return await step(held.conversation);
    } finally {
      held.waiting -= 1;
      this.#weigh(held);
      this.#evict(held);
    }
  }

  save(): string {
    return dumpMemory(
      Array.from(this.#all, (held) => ({ ...held, state: held.conversation.state })),
    );
  }

  #find({ request, name, origin }: Arrival, trail: Trail): Held | undefined {
    if (name) return this.#under(`name ${name}`)[0];
    const { follows, chained } = request;
    if (typeof follows === "string" && follows) {
      return [...this.#all].findLast(
        (held) =>
          !held.named && held.origin === origin && held.conversation.answers.includes(follows),
      );
    }
    for (let count = trail.count; count > 0; count--) {
      let [best, most]: [Held | undefined, number] = [undefined, 1];
      for (const held of this.#under(keyAt(trail, count))) {
        const alike =
          held.trail && (chained || isFreeFor(held, trail)) ? likeness(held.trail, trail) : 0;
        if (alike >= most) [best, most] = [held, alike];
      }
      if (best) return best;
    }
    if (this.#fromVersion1 === 0) return undefined;
    return version1KeysOf(request, origin)
      .flatMap((key) => this.#under(key))
      .at(-1);
  }

  #create({ request, name, origin }: Arrival, trail: Trail): Held {
    // Fit would take a twin for a retry, and give it the other's session.
    const hasTwin = this.#under(keyAt(trail, trail.count)).some(
      (held) => held.trail && isSame(held.trail, trail),
    );
    const madeUp = hasTwin ? Naming.MADE_UP : Naming.PROPOSED;
    const naming = name ? Naming.UNSPECIFIED : madeUp;
    const conversation = new Conversation(newState(name || randomUUID()), naming);
    const held = { named: Boolean(name), origin, conversation, waiting: 0, steps: 0, bytes: 0 };
    if (!request.chained) conversation.relatives = this.#relatives(trail);
    conversation.onRenamed = this.#replacing(held);
    return held;
  }

  /** Those that share most messages with the request, the best last. */
  #relatives({ digests }: Trail): Conversation[] {
    const votes = new Map<Held, number>();
    for (const digest of digests) {
      const sender = this.#senders.get(digest);
      if (sender) votes.set(sender, (votes.get(sender) ?? 0) + 1);
    }
    const ranked = [...votes]
      .sort(([, a], [, b]) => a - b)
      .map(([{ conversation }]) => conversation);
    // One that Fit has not yet answered has no views, and stands for its own relatives.
    const known = ranked.flatMap((each) => (each.relatives.length > 0 ? each.relatives : each));
    return [...new Set(known.reverse())].slice(0, MOST_RELATIVES).reverse();
  }

  #replacing(held: Held): () => void {
    return () => {
      const { conversation } = held;
      const earlier = [...this.#all].findLast(
        (each) =>
          each.waiting === 0 &&
          !each.named &&
          each.conversation.state.sessionId === conversation.state.sessionId,
      );
      if (!earlier) return;
      this.#remove(earlier);
      conversation.takeOver(earlier.conversation);
      held.steps += earlier.steps;
    };
  }

  #under(key: string): Held[] {
    return [...(this.#byKey.get(key) ?? [])];
  }

  #add(held: Held): void {
    this.#all.add(held);
    for (const key of keysOf(held))
      this.#byKey.set(key, (this.#byKey.get(key) ?? new Set()).add(held));
    for (const digest of held.trail?.digests ?? []) this.#senders.set(digest, held);
    if (held.version1) this.#fromVersion1 += 1;
    this.#weigh(held);
  }

  #remove(held: Held): void {
    if (!this.#all.delete(held)) return;
    for (const key of keysOf(held)) {
      const others = this.#byKey.get(key);
      if (others?.delete(held) && others.size === 0) this.#byKey.delete(key);
    }
    for (const digest of held.trail?.digests ?? []) {
      if (this.#senders.get(digest) === held) this.#senders.delete(digest);
    }
    if (held.version1) this.#fromVersion1 -= 1;
    this.#bytes -= held.bytes;
    held.bytes = 0;
  }

  #weigh(held: Held): void {
    const { state, shortcut } = held.conversation;
    const fixed =
      (held.trail?.digests.length ?? 0) * BYTES_PER_DIGEST + (shortcut?.replacement?.bytes ?? 0);
    const bytes = state.views.reduce((sum, { sealed }) => sum + sealed.length, fixed);
    this.#bytes += bytes - held.bytes;
    held.bytes = bytes;
  }

  /**
   * One-off calls go first, and then others that cost nothing to fit again. Each kind keeps a share,
   * or a memory full of finished agents would let no new one reach its second step.
   */
  #evict(inHand: Held): void {
    while (this.#all.size > this.mostConversations || this.#bytes > MOST_BYTES) {
      const idle = [...this.#all].filter((held) => held.waiting === 0 && held !== inHand);
      const unchanged = idle.filter(({ conversation }) => !wasChanged(conversation));
      const oneOff = unchanged.filter(({ steps }) => steps === 1);
      const [oldest] =
        [oneOff, unchanged].find(({ length }) => length > this.mostConversations / 4) ?? idle;
      if (!oldest) return;
      this.#remove(oldest);
      oldest.conversation.relatives = [];
    }
  }
}

/** The same request again is a retry, unless it is a twin that may go on to follow its own response. */
function isFreeFor({ waiting, conversation, trail }: Held, next: Trail): boolean {
  return waiting === 0 && !(conversation.answerIsKept && trail && isSame(trail, next));
}

function keysOf({ named, conversation, trail, version1 }: Held): string[] {
  if (named) return [`name ${conversation.state.sessionId}`];
  if (!trail) return version1 ?? [];
  return [keyAt(trail, trail.count), keyAt(trail, trail.count - 1)];
}

/** After a restart there is no shortcut, and only the views tell. */
function wasChanged({ shortcut, state }: Conversation): boolean {
  return shortcut ? shortcut.replacement !== undefined : state.views.length > 0;
}
