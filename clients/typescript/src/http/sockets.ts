/**
 * A summary that nobody waits for must not keep a finished program running for minutes. `fetch` has
 * no option for that, but Node.js's own publishes the socket of each request, which can be told so.
 */

import { AsyncLocalStorage } from "node:async_hooks";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { TLSSocket } from "node:tls";

interface Published {
  request: object;
  socket: TLSSocket;
}

/** The first request that `call` makes does not keep the process alive. Whoever waits for it must. */
export async function unreferenced<T>(call: () => Promise<T>): Promise<T> {
  const within = new AsyncLocalStorage<boolean>();
  let own: object | undefined;
  let released: TLSSocket | undefined;
  const listeners = Object.entries({
    "undici:request:create": ({ request }: Published) => {
      if (within.getStore()) own ??= request;
    },
    "undici:client:sendHeaders": ({ request, socket }: Published) => {
      // An HTTP/2 connection carries other requests too.
      if (request === own && socket.alpnProtocol !== "h2") released = socket.unref();
    },
    // The connection goes back to the pool as it came.
    "undici:request:trailers": ({ request }: Published) => {
      if (request === own) released?.ref();
    },
  }) as [string, (message: unknown) => void][];
  for (const [channel, listener] of listeners) subscribe(channel, listener);
  try {
    return await within.run(true, call);
  } finally {
    for (const [channel, listener] of listeners) unsubscribe(channel, listener);
    within.disable();
  }
}
