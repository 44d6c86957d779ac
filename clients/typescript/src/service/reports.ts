/**
 * Reports that no agent waits for. The ledger needs each of them, so they outlast an outage.
 *
 * They go out in rounds: the oldest of each session, side by side, which keeps a session's in order.
 * During an outage a round is one report, and the pause between rounds keeps no process alive.
 */

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { isPassing, StoreAwayError } from "../errors.js";
import type {
  RecordUsageRequest,
  RecordUsageResponse,
} from "../generated/ctxbudget/v1/budget_pb.js";
import type { Log } from "../log.js";
import { atExit, waitFor } from "../waiting.js";
import type { Capture } from "../wire/capture.js";
import type { CallOptions } from "./connection.js";
import type { Rpcs } from "./rpc.js";

const MOST_REPORTS = 1000;
const MOST_BYTES = 64 * 2 ** 20;
const KEPT_MS = 600_000;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 5000;
// One failure may be a replica that has just gone. This many in a row are an outage.
const OUTAGE_FAILURES = 2;
const OUTAGE_FLUSH_MS = 2000;

/** It has a ticket, or else says what the unchecked call was. */
export type Report = Pick<RecordUsageRequest, "ticket" | "purpose" | "outcome" | "unchecked"> & {
  lesson?: Uint8Array | undefined;
};

interface Queued {
  sessionId: string;
  report: Report;
  delivered: (reply: RecordUsageResponse) => void;
  bytes: number;
  queuedAt: number;
  /** A replica holds its charge. It stays queued, as that replica may end. */
  held?: boolean;
}

export class Reports {
  // Oldest first.
  readonly #queue = new Set<Queued>();
  readonly #openStreams = new Set<Capture>();
  readonly #collected = new FinalizationRegistry<Capture>((capture) => {
    capture.end();
  });
  #bytes = 0;
  #dropped = 0;
  #failures = 0;
  #storeAway = false;
  /** Settles when the next round has been tried. Undefined while nothing is queued. */
  #round: Promise<void> | undefined;
  #pause = new AbortController();
  #sending = new AbortController();

  constructor(
    private readonly rpcs: Rpcs,
    private readonly log: Log,
    private readonly timeoutMs: number,
  ) {}

  get idle(): boolean {
    return this.#queue.size === 0 && this.#openStreams.size === 0;
  }

  add(sessionId: string, report: Report, delivered: Queued["delivered"]): void {
    const { value } = report.outcome;
    const bytes = value && "body" in value ? value.body.length : 0;
    if (this.#queue.size >= MOST_REPORTS || this.#bytes + bytes > MOST_BYTES) {
      this.#drop(new RangeError("too many reports are waiting"));
      return;
    }
    this.#queue.add({ sessionId, report, delivered, bytes, queuedAt: Date.now() });
    this.#bytes += bytes;
    this.#round ??= this.#nextRound();
    atExit(this.#onExit, true);
  }

  /** Calls `report` once, even for a stream that the caller drops unread, or holds until the end. */
  whenEnded(stream: object, capture: Capture, report: () => void): void {
    capture.onEnd = () => {
      this.#openStreams.delete(capture);
      this.#collected.unregister(capture);
      report();
    };
    this.#openStreams.add(capture);
    this.#collected.register(stream, capture, capture);
    atExit(this.#onExit, true);
  }

  /** Sends a report at once, with the count of those that were dropped. */
  async send(sessionId: string, report: Report, options: CallOptions) {
    const reportsDropped = this.#dropped;
    this.#dropped = 0;
    try {
      return await this.rpcs.recordUsage({ ...report, sessionId, reportsDropped }, options);
    } catch (error) {
      this.#dropped += reportsDropped;
      throw error;
    }
  }

  /** A session's earlier reports make its next answer better, but are worth only a short wait. */
  async earlier(sessionId: string, signal?: AbortSignal): Promise<void> {
    while (this.#failures < OUTAGE_FAILURES && !signal?.aborted) {
      const oldest = this.#ticketed().find((each) => each.sessionId === sessionId);
      const left = oldest ? oldest.queuedAt + this.timeoutMs / 10 - Date.now() : 0;
      if (left <= 0) return;
      await waitFor(this.#round, left, signal);
    }
  }

  /** Waits for what is queued now, for at most the timeout. */
  async flush(): Promise<void> {
    const [began, awaited] = [Date.now(), [...this.#queue]];
    this.#pause.abort();
    while (awaited.some((each) => this.#queue.has(each))) {
      let until = began + this.timeoutMs;
      if (this.#failures >= OUTAGE_FAILURES) {
        // A short outage is waited out. A service that has long been away must not hold a script up.
        const lastSeen = this.#ticketed().at(-1)?.queuedAt ?? -Infinity;
        until = Math.min(until, Math.max(began + OUTAGE_FLUSH_MS, lastSeen + this.timeoutMs));
      }
      if (Date.now() >= until) return;
      await waitFor(this.#round, until - Date.now());
    }
  }

  /** Reports the streams that are still open, flushes, and drops what is left. */
  async finish(): Promise<void> {
    for (const capture of this.#openStreams) capture.end();
    await this.flush();
    for (const each of this.#queue)
      this.#remove(each, !each.held && new Error("the service did not take it in time"));
    this.#pause.abort();
    this.#sending.abort();
  }

  readonly #onExit = () => void this.finish();

  async #nextRound(): Promise<void> {
    if (this.#failures > 0) {
      const ms = Math.min(FIRST_PAUSE_MS * 2 ** (this.#failures - 1), LONGEST_PAUSE_MS);
      const { signal } = (this.#pause = new AbortController());
      await sleep(ms, undefined, { signal, ref: false }).catch(() => undefined);
    }
    const firsts = new Map<string, Queued>();
    for (const each of this.#queue) {
      if (Date.now() - each.queuedAt > KEPT_MS)
        this.#remove(each, new Error("the service is away"));
      else if (!firsts.has(each.sessionId)) firsts.set(each.sessionId, each);
    }
    const all = [...firsts.values()];
    // The sessions take turns, as the store may be away for only some of them.
    const turn = this.#failures % all.length;
    const chosen = this.#failures > 0 ? all.slice(turn, turn + 1) : all;
    const { signal } = (this.#sending = new AbortController());
    setMaxListeners(0, signal);
    const answered = await Promise.all(chosen.map((each) => this.#deliver(each, signal)));
    if (answered.includes(false)) await this.#handOver(signal);
    this.#failures = answered.includes(false) ? this.#failures + 1 : 0;
    this.#round = this.#queue.size > 0 ? this.#nextRound() : undefined;
    if (this.idle) atExit(this.#onExit, false);
  }

  /** Gives a replica the reports in line, so that they are charged even if this client ends. */
  async #handOver(signal: AbortSignal): Promise<void> {
    for (const each of this.#queue) {
      if (!this.#storeAway || signal.aborted) return;
      if (!each.held) await this.#deliver(each, signal);
    }
  }

  /** Whether the service answered. */
  async #deliver(queued: Queued, signal: AbortSignal): Promise<boolean> {
    try {
      queued.delivered(await this.send(queued.sessionId, queued.report, { once: true, signal }));
      this.#remove(queued);
      this.#storeAway = false;
    } catch (error) {
      this.#storeAway = error instanceof StoreAwayError;
      queued.held ||= this.#storeAway;
      if (isPassing(error)) return false;
      this.#remove(queued, error);
    }
    return true;
  }

  #ticketed(): Queued[] {
    return [...this.#queue].filter(({ report }) => !report.unchecked);
  }

  #remove(queued: Queued, lostTo?: unknown): void {
    if (!this.#queue.delete(queued)) return;
    this.#bytes -= queued.bytes;
    if (lostTo) this.#drop(lostTo);
  }

  #drop(cause: unknown): void {
    this.#dropped += 1;
    this.log.warn("a report was lost", cause);
  }
}
