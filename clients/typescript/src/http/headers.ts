/** The headers through which a harness and ctxbudget speak to each other. */

import { RemedyKind } from "../generated/ctxbudget/v1/budget_pb.js";

/** Names the session of a request. It is removed before the request goes out. */
export const SESSION_HEADER = "x-ctxbudget-session";
/** On the response to a request that was changed: the remedies, such as "summarized, shortened". */
export const FITTED_HEADER = "x-ctxbudget-fitted";
const OURS = "x-ctxbudget-";
const LABEL = "x-ctxbudget-label-";

/** Takes our headers out of a request's. `removed` says whether any went. */
export function takeOurs(headers: Headers) {
  const name = headers.get(SESSION_HEADER) ?? undefined;
  const labels: [string, string][] = [];
  let removed = false;
  for (const [key, value] of [...headers].filter(([key]) => key.startsWith(OURS))) {
    if (key.startsWith(LABEL)) labels.push([key.slice(LABEL.length), value]);
    // A signature that covers the header would not hold without it.
    if (headers.get("authorization")?.includes(key)) continue;
    headers.delete(key);
    removed = true;
  }
  return { name, labels: Object.fromEntries(labels), removed };
}

export function fittedValue(remedies: RemedyKind[]): string {
  // A later service may know more kinds.
  const names = remedies.map((kind) => (kind in RemedyKind ? RemedyKind[kind] : String(kind)));
  return names.join(", ").toLowerCase();
}
