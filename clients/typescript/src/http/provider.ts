/** The provider of the HTTP layer: the URL and headers of the agent's own request. */

import { OverBudgetError } from "../errors.js";
import {
  Streaming,
  type BudgetRefusal,
  type SummaryCall,
} from "../generated/ctxbudget/v1/budget_pb.js";
import type { Asking, Provider } from "../provider.js";
import type { Answer, WholeAnswer } from "../wire/answers.js";
import { Draft } from "../wire/draft.js";
import { asJson } from "../wire/outgoing.js";
import { isSecret } from "../wire/secrets.js";
import { FITTED_HEADER, fittedValue } from "./headers.js";
import { readWhole, watchResponse, withBody } from "./responses.js";
import { isSigned, summaryUrl, type Route } from "./routes.js";
import { unreferenced } from "./sockets.js";

export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** One call of `fetch`, with its parts at hand whichever way they were given. */
interface Call {
  base: Fetch;
  input: Parameters<Fetch>[0];
  init: RequestInit;
  headers: Headers;
  route: Route;
}

export class HttpProvider implements Provider<Response> {
  readonly signed: boolean;
  readonly onlyCharged: boolean;
  readonly keys: string[];
  readonly abilities: Provider<Response>["abilities"];
  #sentBefore = false;

  constructor(
    private readonly call: Call,
    private readonly request: Draft,
    background: boolean,
  ) {
    const { headers, route } = call;
    const beside = [...headers, ...route.url.searchParams].filter(([name]) => isSecret(name));
    this.keys = [...beside.map(([, value]) => value), ...request.keys];
    this.signed = isSigned(route.url, headers);
    this.onlyCharged = route.onlyCharged;
    const streaming = route.streamed ? Streaming.BY_URL : Streaming.AS_THE_AGENT;
    this.abilities = { parallel: true, background, streaming };
  }

  async ask(draft: Draft, { hideUsageChunk, remedies }: Asking): Promise<Answer<Response>> {
    const { base, input, init, route } = this.call;
    const isFirst = !this.#sentBefore;
    this.#sentBefore = true;
    let response = await base(
      input,
      draft === this.request && isFirst ? init : this.#initFor(draft, isFirst),
    );
    if (remedies.length > 0) {
      response = withBody(response, response.body);
      response.headers.set(FITTED_HEADER, fittedValue(remedies));
    }
    const streamed = route.streamed || draft.value("stream") === true;
    return watchResponse(response, { format: route.format, streamed, hideUsageChunk });
  }

  async summarise(call: SummaryCall, signal: AbortSignal): Promise<WholeAnswer<Response>> {
    const { base, route } = this.call;
    const init = {
      ...this.#initFor(Draft.read(route.format, call.body), false),
      method: "POST",
      signal,
    };
    if (!call.streamed && init.headers.get("accept")?.includes("stream")) {
      init.headers.set("accept", "application/json");
    }
    return unreferenced(async () =>
      readWhole(await base(summaryUrl(route, call), init), route.format),
    );
  }

  refuse(refusal: BudgetRefusal): Response {
    const { status, body } = new OverBudgetError(refusal);
    return new Response(body, { status, headers: { "content-type": "application/json" } });
  }

  #initFor(draft: Draft, isFirst: boolean) {
    const { init } = this.call;
    const headers = new Headers(this.call.headers);
    for (const name of ["content-length", "content-md5", "content-digest"]) headers.delete(name);
    // A provider answers a key that it has seen as it did the first time.
    if (!isFirst) headers.delete("idempotency-key");
    return {
      ...init,
      headers,
      body: draft === this.request ? init.body : asJson(draft, this.request),
    };
  }
}
