import { readFileSync } from "node:fs";
import { isIPv4 } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import * as grpc from "@grpc/grpc-js";
import { failure, retryAfterMs } from "../errors.js";
import { Channels } from "./channels.js";

/** The first six default to the CTXBUDGET_* variables of their names. */
export interface ClientOptions {
  address?: string | undefined;
  apiKey?: string | undefined;
  /** A PEM file, as are the next two. */
  tlsCa?: string | undefined;
  clientCert?: string | undefined;
  clientKey?: string | undefined;
  plaintext?: boolean | undefined;
  /** Covers a call's retries. 10,000 by default. */
  timeoutMs?: number | undefined;
  /** `decide` and `record` go on unchecked through an outage or a rate limit, and do not throw. */
  failOpen?: boolean | undefined;
}

export interface CallOptions {
  signal?: AbortSignal | undefined;
  /** @internal An agent waits for this call, and goes on without an answer if it must. */
  hurried?: boolean | undefined;
  /** @internal The caller tries again by itself. */
  once?: boolean | undefined;
}

// A replica that stops cancels the calls that it has not yet begun.
const RETRIED = [grpc.status.UNAVAILABLE, grpc.status.CANCELLED];
// An outage is retried for this share of the timeout. A later try would look like a service hanging.
const RETRIED_SHARE = 0.9;
// A hurried call waits out an outage for this share of the timeout. After a call that got no answer
// at all, hurried calls are not made for some timeouts, so that a hung service slows few steps.
const HURRIED_SHARE = 0.2;
const SKIPPED_TIMEOUTS = 3;

export class Connection {
  readonly failOpen: boolean;
  readonly timeoutMs: number;
  readonly #address: string;
  readonly #channels: Channels;
  readonly #failing = new Set<string>();
  readonly #silent = new Map<string, { error: Error; until: number }>();
  #closed = false;

  constructor(options: ClientOptions) {
    this.failOpen = options.failOpen ?? false;
    this.#address = options.address || variable("ADDRESS") || "127.0.0.1:50051";
    this.timeoutMs = options.timeoutMs ?? 10_000;
    if (!(this.timeoutMs > 0 && Number.isFinite(this.timeoutMs))) {
      throw new RangeError("timeoutMs must be a number above 0");
    }
    const key = options.apiKey || variable("API_KEY");
    if (/[^ -~]/.test(key)) {
      throw new Error("the API key holds a line break or another character that no key has");
    }
    const metadata = new grpc.Metadata();
    if (key) metadata.set("authorization", `Bearer ${key}`);
    const loopback = isLoopback(this.#address);
    this.#channels = new Channels({
      address: this.#address,
      credentials: credentials(options, loopback),
      metadata,
      useProxy: !loopback,
      hedgeAfterMs: this.timeoutMs / 10,
    });
  }

  close(): void {
    this.#closed = true;
    this.#channels.close();
  }

  /** gRPC's own retries end after five, too soon for a Redis failover. */
  async call(path: string, request: Uint8Array, options: CallOptions): Promise<Uint8Array> {
    const { signal, hurried = false, once = false } = options;
    const began = Date.now();
    const silence = this.#silent.get(path);
    if (hurried && silence && began < silence.until) throw silence.error;
    const deadline = began + this.timeoutMs;
    // An agent that may go on unchecked waits for an outage once, not at every step.
    const waitedBefore = (hurried || this.failOpen) && this.#failing.has(path);
    const patience = waitedBefore ? 0 : this.timeoutMs * (hurried ? HURRIED_SHARE : RETRIED_SHARE);
    for (let longest = 50; ; longest = Math.min(longest * 2, 1000)) {
      if (this.#closed) throw new Error("this client is closed; make another");
      signal?.throwIfAborted();
      const outcome = await this.#channels.attempt({ path, request, deadline }, signal);
      if (outcome instanceof Uint8Array) {
        this.#failing.delete(path);
        this.#silent.delete(path);
        return outcome;
      }
      signal?.throwIfAborted();
      const askedToWait = retryAfterMs(outcome);
      const pause = (askedToWait ?? 0) + (longest * (1 + Math.random())) / 2;
      const outage = RETRIED.includes(outcome.code);
      const retriedUntil = askedToWait !== undefined ? deadline : outage ? began + patience : 0;
      if (once || Date.now() + pause >= retriedUntil) {
        const error = failure(this.#address, outcome);
        if (outage && !once) this.#failing.add(path);
        if (outcome.code === grpc.status.DEADLINE_EXCEEDED && !once) {
          this.#silent.set(path, { error, until: Date.now() + this.timeoutMs * SKIPPED_TIMEOUTS });
        }
        throw error;
      }
      // An abort ends the pause, and the next turn throws its reason.
      await sleep(pause, undefined, { signal }).catch(() => undefined);
    }
  }
}

function variable(name: string): string {
  return process.env[`CTXBUDGET_${name}`] ?? "";
}

function credentials(options: ClientOptions, loopback: boolean): grpc.ChannelCredentials {
  const ca = readPem("TLS_CA", options.tlsCa);
  const key = readPem("CLIENT_KEY", options.clientKey);
  const cert = readPem("CLIENT_CERT", options.clientCert);
  if (!key !== !cert) throw new Error("CTXBUDGET_CLIENT_CERT and CTXBUDGET_CLIENT_KEY go together");
  const plaintext = options.plaintext ?? isOn(variable("PLAINTEXT"));
  return plaintext || (loopback && !ca && !cert)
    ? grpc.credentials.createInsecure()
    : grpc.credentials.createSsl(ca, key, cert);
}

function readPem(name: string, option: string | undefined): Buffer | null {
  const path = option || variable(name);
  if (!path) return null;
  const problem = `CTXBUDGET_${name} must name a PEM file`;
  let pem: Buffer;
  try {
    pem = readFileSync(path);
  } catch (error) {
    // Not its message, which would quote a key that was given in place of a path.
    throw new Error(`${problem}: ${String((error as NodeJS.ErrnoException).code)}`);
  }
  if (!pem.includes("-----BEGIN")) throw new Error(problem);
  return pem;
}

function isOn(text: string): boolean {
  if (/^(1|true|t|yes|y|on)$/i.test(text.trim())) return true;
  if (/^(|0|false|f|no|n|off)$/i.test(text.trim())) return false;
  throw new Error("CTXBUDGET_PLAINTEXT must be true or false");
}

function isLoopback(address: string): boolean {
  const targets = address.replace(/^(ipv4:|dns:\/\/\/)/, "").split(",");
  return targets
    .map((target) => target.replace(/:\d+$/, "").toLowerCase())
    .every(
      (host) => ["localhost", "[::1]"].includes(host) || (isIPv4(host) && /^127\./.test(host)),
    );
}
