const HEAD_BYTES = 2 ** 20;
const TAIL_BYTES = 4 * 2 ** 20;

/** The two ends of a stream. Its usage is there, and its middle could pass the service's limit. */
export class Capture {
  readonly #head: Uint8Array[] = [];
  #headBytes = 0;
  // The tail is in two halves, and the older one is dropped whenever the newer one is full.
  #older: Uint8Array[] = [];
  #newer: Uint8Array[] = [];
  #newerBytes = 0;
  #cut = false;

  /** Called at the first `end`. */
  onEnd: (() => void) | undefined;

  /** The stream has ended, broken or been left. */
  end(): void {
    const { onEnd } = this;
    this.onEnd = undefined;
    onEnd?.();
  }

  add(chunk: Uint8Array): void {
    if (this.#headBytes < HEAD_BYTES) {
      this.#head.push(chunk);
      this.#headBytes += chunk.length;
      return;
    }
    if (this.#newerBytes >= TAIL_BYTES) {
      this.#cut ||= this.#older.length > 0;
      [this.#older, this.#newer, this.#newerBytes] = [this.#newer, [], 0];
    }
    this.#newer.push(chunk);
    this.#newerBytes += chunk.length;
  }

  bytes(): Buffer {
    const head = Buffer.concat(this.#head);
    const tail = Buffer.concat([...this.#older, ...this.#newer]);
    if (!this.#cut) return Buffer.concat([head, tail]);
    // Only whole lines are kept on either side of the gap.
    const wholeLines = head.subarray(0, head.lastIndexOf("\n") + 1);
    return Buffer.concat([wholeLines, tail.subarray(tail.indexOf("\n"))]);
  }
}
