/** A client's summaries under way. They outlive the requests that began them, but not the client. */

import { atExit, waitFor } from "./waiting.js";

// How long the service is given to hear that summaries were abandoned, so that no twin waits for them.
const FAREWELL_MS = 1000;

export interface Endings {
  /** Give the provider's calls up, and tell the service. */
  abandoned: AbortSignal;
  /** Stop calling the service too. */
  cutOff: AbortSignal;
}

export class Summaries {
  readonly #running = new Map<Promise<unknown>, Record<keyof Endings, AbortController>>();

  constructor(private readonly timeoutMs: number) {}

  get idle(): boolean {
    return this.#running.size === 0;
  }

  /** `rounds` never rejects. */
  run<T>(rounds: (endings: Endings) => Promise<T>): Promise<T> {
    const [abandoned, cutOff] = [new AbortController(), new AbortController()];
    const work = rounds({ abandoned: abandoned.signal, cutOff: cutOff.signal }).finally(() => {
      this.#running.delete(work);
      if (this.idle) atExit(this.#onExit, false);
    });
    this.#running.set(work, { abandoned, cutOff });
    atExit(this.#onExit, true);
    return work;
  }

  flush(ms = this.timeoutMs): Promise<void> {
    return waitFor(Promise.all(this.#running.keys()), ms);
  }

  /** Flushes, and abandons what is left. */
  async finish(): Promise<void> {
    await this.flush();
    for (const { abandoned } of this.#running.values()) abandoned.abort();
    await this.flush(FAREWELL_MS);
    for (const { cutOff } of this.#running.values()) cutOff.abort();
  }

  readonly #onExit = () => void this.finish();
}
