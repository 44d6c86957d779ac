export { Client } from "./client.js";
export { OverBudgetError, RateLimitError, ServiceError, UnavailableError } from "./errors.js";
export {
  Action,
  Cause,
  FailureKind,
  Format,
  Purpose,
  RemedyKind,
} from "./generated/ctxbudget/v1/budget_pb.js";
export type { FetchOptions, FittingFetch } from "./http/fetch.js";
export { FITTED_HEADER, SESSION_HEADER } from "./http/headers.js";
export type { Decision, FittingOptions, SessionEvent } from "./options.js";
export { recallHistory, recallTool, recallToolSet } from "./recall.js";
export type { CallOptions, ClientOptions } from "./service/connection.js";
export type { RecordOptions, Session, SessionOptions } from "./session.js";
