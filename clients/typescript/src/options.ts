import type { DecideResponse, Remedy, SummaryCost } from "./generated/ctxbudget/v1/budget_pb.js";

/** Fields of DecideRequest, which budget.proto explains. */
export interface RequestFields {
  model?: string | undefined;
  /** Who serves the model, such as "api.groq.com". Limits are learned by host. */
  host?: string | undefined;
  policy?: string | undefined;
  contextWindow?: number | undefined;
  /** Compact at this many tokens, where that is below the policy's own line. */
  compactAtTokens?: number | undefined;
  maxOutputTokens?: number | undefined;
  toolReserveTokens?: number | undefined;
  labels?: Record<string, string> | undefined;
  /** Change nothing, and only tell what would have been done. */
  observe?: boolean | undefined;
}

/** What `client.session()` and `client.fetch()` both take. */
export interface FittingOptions extends RequestFields {
  /** With false, old history is blanked and dropped, and no summary call is ever made. */
  summaries?: boolean | undefined;
  /** The model that writes summaries, on the same host. The agent's own by default. */
  summaryModel?: string | undefined;
  /** For each summary call, whatever the request's own timeout. 300,000 by default. */
  summaryTimeoutMs?: number | undefined;
  /** Prepare summaries before they are needed. On by default for `fetch`, and off for `send`. */
  backgroundSummaries?: boolean | undefined;
  /** For an agent whose tool output comes as user messages: those may be shortened like results. */
  shortenUserMessages?: boolean | undefined;
  /** Told of each decision, remedy and summary call. What it throws is logged, and breaks no request. */
  onEvent?: ((event: SessionEvent) => unknown) | undefined;
}

export type Decision = DecideResponse & {
  /** The service gave no answer and the request was let pass. There are no numbers. */
  unchecked: boolean;
};

/** Exactly one of `decision` and `remedy` is set. Both have an `explanation` for people. */
export type News =
  | {
      decision: Decision;
      /** Set where the news is what a summary call cost. `decision` is the one that led to it. */
      summary?: SummaryCost | undefined;
      remedy?: undefined;
      /** With `observe`: a refusal by the provider was left uncured. There are no numbers. */
      observed?: true | undefined;
    }
  | {
      remedy: Remedy;
      /** With `observe`: the remedy would have been applied, and was not. */
      observed: boolean;
      decision?: undefined;
      summary?: undefined;
    };

export type SessionEvent = News & { sessionId: string };

export function checkOptions({ summaryTimeoutMs = 1 }: FittingOptions): void {
  // Node.js takes a longer timer for one of a millisecond.
  if (!(summaryTimeoutMs > 0 && summaryTimeoutMs < 2 ** 31)) {
    throw new RangeError("summaryTimeoutMs must be a number above 0, and less than 24 days");
  }
}
