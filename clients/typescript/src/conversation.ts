import { FitStatus, Naming, type FitResponse } from "./generated/ctxbudget/v1/budget_pb.js";
import type { Shortcut } from "./shortcut.js";
import { VERSION_1_VIEW, type State, type View } from "./state.js";

const VIEWS_KEPT = 8;
const VIEWS_OFFERED = 24;
// More than one, as a harness may go back a step and branch from there.
export const RESPONSES_KEPT = 4;

/** What lasts from one step of a line of history to the next. */
export class Conversation {
  shortcut: Shortcut | undefined;
  /** Settles when the summary that no step waits for has ended. */
  summary: Promise<void> | undefined;
  /** Such a summary has ended since the last Fit, which should be shown its views. */
  summaryEnded = false;
  /** Until Fit has said which conversation a new one is: those that it may be, the likeliest last. */
  relatives: Conversation[] = [];
  /** Called when Fit has given it the id of an earlier session. */
  onRenamed: (() => void) | undefined;
  /** Ids of the latest responses that the provider keeps, even if their reports are still queued. */
  answers: string[];
  /** Whether the last of those answered the last request. */
  answerIsKept = false;
  /** Anthropic keeps a response only for a request in a thread. */
  usesThread = false;

  constructor(
    public state: State,
    public naming = Naming.UNSPECIFIED,
  ) {
    this.answers = state.responses.map(({ id }) => id);
  }

  /** The relatives' views are only hints: the service opens a view for its own history alone. */
  get offeredViews(): View[] {
    const hints = this.relatives
      .flatMap(({ state }) => state.views)
      // These are not sealed, and do not say under which system prompt they were made.
      .filter(({ name }) => !name.startsWith(VERSION_1_VIEW));
    return merged(hints, this.state.views).slice(-VIEWS_OFFERED);
  }

  get summaryUnderWay(): Promise<void> | undefined {
    return this.summary ?? this.relatives.at(-1)?.summary;
  }

  /** Takes what lasts from any of Fit's answers. */
  learn({ views, sessionId, status }: FitResponse): void {
    this.state.views = merged(this.state.views, views).slice(-VIEWS_KEPT);
    const renamed = sessionId !== "" && sessionId !== this.state.sessionId;
    // The summary that is waited for may yet show which conversation this is.
    if (status === FitStatus.WAIT && !renamed) return;
    this.relatives = [];
    if (this.naming !== Naming.PROPOSED) return;
    this.naming = Naming.MADE_UP;
    if (!renamed) return;
    this.state.sessionId = sessionId;
    this.onRenamed?.();
  }

  /** `work` never rejects. */
  leaveRunning(work: Promise<unknown>): void {
    const summary = work.then(() => {
      if (this.summary === summary) this.summary = undefined;
      this.summaryEnded = true;
    });
    this.summary = summary;
  }

  /** Goes on with the earlier one's very state, which its queued reports and its summary write to. */
  takeOver(earlier: Conversation): void {
    earlier.state.views = merged(earlier.state.views, this.state.views).slice(-VIEWS_KEPT);
    this.state = earlier.state;
    this.answers = earlier.answers;
    if (earlier.summary) this.leaveRunning(earlier.summary);
  }

  /** The harness has replaced part of its history by itself. */
  compacted(): void {
    this.state.generation += 1;
    this.state.responses = [];
    this.state.views = [];
    this.shortcut = undefined;
  }
}

/** A view replaces the one of its name, and moves to the end. */
function merged(older: View[], newer: View[]): View[] {
  const byName = new Map<string, View>();
  for (const { name, sealed } of [...older, ...newer]) {
    byName.delete(name);
    // A view that is part of a reply's buffer would keep a whole request alive.
    const isSlice = sealed.byteLength < sealed.buffer.byteLength;
    byName.set(name, { name, sealed: isSlice ? new Uint8Array(sealed) : sealed });
  }
  return [...byName.values()];
}
