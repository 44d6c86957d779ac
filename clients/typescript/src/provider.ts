import type {
  BudgetRefusal,
  RemedyKind,
  Streaming,
  SummaryCall,
} from "./generated/ctxbudget/v1/budget_pb.js";
import type { Answer, WholeAnswer } from "./wire/answers.js";
import type { Draft } from "./wire/draft.js";

export interface Asking {
  hideUsageChunk: boolean;
  /** How the draft differs from the harness's request. */
  remedies: RemedyKind[];
}

/** The way to the agent's provider, for one step. */
export interface Provider<T> {
  /** Given the very draft that the step began with, it sends the caller's request untouched. */
  ask(draft: Draft, asking: Asking): Promise<Answer<T>>;
  /** It may outlive the step. Undefined means that the caller gave the call up. */
  summarise(call: SummaryCall, signal: AbortSignal): Promise<WholeAnswer<T> | undefined>;
  /** Returns or throws what the caller gets in the provider's place. */
  refuse(refusal: BudgetRefusal): T;
  /** What it can do with summary calls. */
  abilities: { parallel: boolean; background: boolean; streaming: Streaming };
  /** A signed request can be measured, but not changed. */
  signed: boolean;
  /** The request goes unpriced and unchanged, unless a budget is spent. */
  onlyCharged?: boolean;
  /** The keys in the request and beside it, which the service must not be shown. */
  keys: string[];
}
