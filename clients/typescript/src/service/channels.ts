/**
 * A frozen replica keeps its connection, and gRPC goes on giving it calls. So a call that is slow to
 * be answered is also made on a new channel, which uses only the replicas that finish a handshake.
 * Every RPC is safe to repeat.
 */

import * as grpc from "@grpc/grpc-js";

const MAX_REQUEST_BYTES = 32 * 2 ** 20;
const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
  "grpc.service_config_disable_resolution": 1,
  // Otherwise a new channel would share the connections of the old one.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.max_send_message_length": MAX_REQUEST_BYTES,
  // Fit answers with a whole request.
  "grpc.max_receive_message_length": 2 * MAX_REQUEST_BYTES,
  // By default a restarted or added replica stays unused for up to two minutes.
  "grpc.dns_min_time_between_resolutions_ms": 1000,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  "grpc.keepalive_time_ms": 15_000,
  "grpc.keepalive_timeout_ms": 5000,
};
// A large request is given a second more for each megabyte.
const BYTES_PER_MS = 1000;
const MS_BETWEEN_CHANNELS = 1000;

interface Target {
  address: string;
  credentials: grpc.ChannelCredentials;
  metadata: grpc.Metadata;
  useProxy: boolean;
  hedgeAfterMs: number;
}

interface Call {
  path: string;
  request: Uint8Array;
  deadline: number;
}

type Result = Uint8Array | grpc.ServiceError;

export class Channels {
  #current: grpc.Client;
  #spare: grpc.Client | undefined;
  #spareOpenedAt = -Infinity;
  #closed = false;

  constructor(private readonly target: Target) {
    this.#current = this.#open();
  }

  close(): void {
    this.#closed = true;
    this.#current.close();
    this.#spare?.close();
  }

  /** Gives the first answer. That one channel is unavailable is none while the other may answer. */
  attempt(call: Call, signal?: AbortSignal): Promise<Result> {
    return new Promise((resolve) => {
      const running = new Set<grpc.ClientUnaryCall>();
      const stop = () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", stop);
        for (const each of running) each.cancel();
      };
      const start = (channel: grpc.Client) => {
        const started = this.#start(channel, call, (result) => {
          running.delete(started);
          if (result instanceof Uint8Array) this.#prefer(channel);
          else if (result.code === grpc.status.UNAVAILABLE && running.size > 0) return;
          resolve(result);
          stop();
        });
        running.add(started);
      };
      const first = this.#current;
      const timer = setTimeout(
        () => {
          if (!this.#closed) start(this.#otherThan(first));
        },
        this.target.hedgeAfterMs + call.request.length / BYTES_PER_MS,
      ).unref();
      start(first);
      signal?.addEventListener("abort", stop);
    });
  }

  #start(channel: grpc.Client, { path, request, deadline }: Call, ended: (result: Result) => void) {
    return channel.makeUnaryRequest(
      path,
      (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength),
      (bytes) => new Uint8Array(bytes),
      request,
      this.target.metadata.clone(),
      { deadline },
      (error, reply) => {
        ended(error ?? reply ?? new Uint8Array());
      },
    );
  }

  #otherThan(slow: grpc.Client): grpc.Client {
    if (slow !== this.#current) return this.#current;
    if (this.#spare && Date.now() - this.#spareOpenedAt < MS_BETWEEN_CHANNELS) return this.#spare;
    this.#spare?.close();
    this.#spareOpenedAt = Date.now();
    return (this.#spare = this.#open());
  }

  /** The calls that a channel has begun outlive its closing. */
  #prefer(winner: grpc.Client): void {
    if (winner !== this.#spare) return;
    this.#current.close();
    [this.#current, this.#spare] = [winner, undefined];
  }

  #open(): grpc.Client {
    const { address, credentials, useProxy } = this.target;
    const options = { ...CHANNEL_OPTIONS, "grpc.enable_http_proxy": Number(useProxy) };
    return new grpc.Client(address, credentials, options);
  }
}
