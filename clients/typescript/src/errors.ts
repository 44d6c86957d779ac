import { status, type ServiceError as GrpcError } from "@grpc/grpc-js";
import type { BudgetRefusal } from "./generated/ctxbudget/v1/budget_pb.js";

const ADVICE: Partial<Record<status, string>> = {
  [status.UNAUTHENTICATED]: "Set CTXBUDGET_API_KEY to a key that the server knows.",
  [status.UNAVAILABLE]: "Check that it runs, and CTXBUDGET_ADDRESS and the TLS settings.",
  [status.DEADLINE_EXCEEDED]: "Check that it runs, or raise the client's timeout.",
};
const UNANSWERED = [status.UNAVAILABLE, status.DEADLINE_EXCEEDED, status.CANCELLED];

/** A call failed. `code` is its gRPC status. */
export class ServiceError extends Error {
  override name = "ServiceError";

  constructor(
    readonly code: status,
    message: string,
  ) {
    super(message);
  }
}

/** The service gave no answer within the timeout, retries included. */
export class UnavailableError extends ServiceError {
  override name = "UnavailableError";
}

/** A replica answered, but its store did not. It holds a report's charge until that is back. */
export class StoreAwayError extends UnavailableError {}

/** The tenant was still over its rate when the timeout ran out. */
export class RateLimitError extends ServiceError {
  override name = "RateLimitError";
}

/** A budget of the tenant's has no room for the call, so `send` has sent nothing. */
export class OverBudgetError extends Error {
  override name = "OverBudgetError";
  /** Such as "50,000,000 tokens a day for the tenant". */
  readonly budget: string;
  /** Undefined for a budget that never resets. */
  readonly resetsAt: Date | undefined;
  /** With `body`, the refusal as the provider would have put it. */
  readonly status: number;
  readonly body: string;

  constructor({ budget, resetsAtUnixMs, error }: BudgetRefusal) {
    super(`the budget of ${budget} has no room for this call`);
    this.budget = budget;
    this.resetsAt = resetsAtUnixMs ? new Date(Number(resetsAtUnixMs)) : undefined;
    this.status = error?.status ?? 402;
    this.body = new TextDecoder().decode(error?.body);
  }
}

/** Whether the same call may work later. */
export function isPassing(error: unknown): error is ServiceError {
  return error instanceof UnavailableError || error instanceof RateLimitError;
}

export function hasStatus(error: unknown, code: status): boolean {
  return error instanceof ServiceError && error.code === code && !isPassing(error);
}

export function failure(address: string, error: GrpcError): ServiceError {
  const { code, details } = error;
  const said = `ctxbudget at ${address}: ${status[code]}: ${details}.`;
  if (error.metadata.get("store-away").length > 0) return new StoreAwayError(code, said);
  const message = `${said} ${ADVICE[code] ?? ""}`.trimEnd();
  if (retryAfterMs(error) !== undefined) return new RateLimitError(code, message);
  return new (UNANSWERED.includes(code) ? UnavailableError : ServiceError)(code, message);
}

/** How long a rate refusal asks the client to wait, or undefined for any other failure. */
export function retryAfterMs({ code, metadata }: GrpcError): number | undefined {
  const [asked] = code === status.RESOURCE_EXHAUSTED ? metadata.get("retry-after-ms") : [];
  return asked === undefined ? undefined : Math.max(Number(asked) || 0, 0);
}
