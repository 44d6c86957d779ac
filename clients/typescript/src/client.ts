import type { Link } from "./calls.js";
import { fittingFetch, type FetchOptions, type FittingFetch } from "./http/fetch.js";
import { Log } from "./log.js";
import { Connection, type ClientOptions } from "./service/connection.js";
import { Reports } from "./service/reports.js";
import { Rpcs } from "./service/rpc.js";
import { Session, type SessionOptions } from "./session.js";
import { Summaries } from "./summaries.js";

/** One per process is enough. It connects at the first call. */
export class Client extends Rpcs {
  readonly #connection: Connection;
  readonly #link: Link;

  constructor(options: ClientOptions = {}) {
    const connection = new Connection(options);
    super(connection);
    this.#connection = connection;
    const { failOpen, timeoutMs } = connection;
    const log = new Log();
    const [reports, summaries] = [new Reports(this, log, timeoutMs), new Summaries(timeoutMs)];
    this.#link = { rpcs: this, failOpen, reports, summaries, log, takesUsageOption: new Map() };
  }

  /**
   * A `fetch` for a provider's SDK, as in `new Anthropic({ fetch: client.fetch() })`, which makes
   * each model call fit its context window. Any number of agents may share it. Without the service,
   * requests go out unchecked.
   */
  fetch(options: FetchOptions = {}): FittingFetch {
    return fittingFetch(this.#link, options);
  }

  /** One line of history. A sub-agent has one of its own. */
  session(id: string, options: SessionOptions): Session {
    return new Session(this.#link, id, options);
  }

  /** Waits for the reports and summaries in the background, for at most the client's timeout. */
  async flush(): Promise<void> {
    await Promise.all([this.#link.reports.flush(), this.#link.summaries.flush()]);
  }

  /**
   * Flushes, gives up what is left, and ends the connections. Only a program that calls
   * `process.exit` need await it.
   */
  async close(): Promise<void> {
    const { reports, summaries } = this.#link;
    if (!reports.idle || !summaries.idle) await Promise.all([reports.finish(), summaries.finish()]);
    this.#connection.close();
  }
}
