"""The verdict for a caller that leaves its cuts to Fit: would the provider take this as it is?

Fit runs before every call and can cure any refusal, so it has no reason to cut early. The count
decides, not its upper bound, and a limit that is only our guess stops nothing. The compaction line
counts only where somebody has asked for it. The answer comes from the prompt's totals, so a step
near the limit costs no more than any other.
"""

from collections.abc import Callable
from statistics import median_low

from msgspec.structs import replace

from ctxbudget.core.stored.ticket import Outlook
from ctxbudget.core.verdicts import bulk
from ctxbudget.core.verdicts.answers import Action, Cause, Sending, Verdict, VerdictInput
from ctxbudget.core.verdicts.history import History
from ctxbudget.core.verdicts.output import send
from ctxbudget.core.verdicts.rules import at_threshold

# A summary is prepared this many steps before the conversation's growth will need it,
LEAD_STEPS = 6
# once that growth has been seen for this many steps, and the prompt fills this much of its limit.
LEAST_STEPS = 3
LEAST_SHARE = 0.6


def judge_sending(facts: VerdictInput, sending: Sending) -> Verdict:
    tokens, budget = facts.measurement.tokens, facts.budget
    if facts.refused_part and (verdict := bulk.judge_refused_part(History(facts))):
        return verdict
    if bulk.is_past_a_limit(facts) and (verdict := bulk.judge_size(History(facts))):
        return verdict
    if facts.refused:
        why = f"The provider refused these {tokens:,} tokens as too long."
        return _to_cut(Cause.PROVIDER_REFUSED, why)
    if tokens > sending.hard_limit or tokens >= sending.total_limit:
        why = f"{tokens:,} tokens leave no room under the hard limit of {sending.hard_limit:,}."
        return _to_cut(Cause.HARD_LIMIT_EXCEEDED, why)
    if sending.line and tokens >= sending.line:
        why = f"{tokens:,} tokens have reached the compaction line of {sending.line:,}"
        if sending.outlook.quiet_messages:
            return send(facts, Cause.COMPACTION_WOULD_NOT_HELP, f"{why}, but no cut is due yet.")
        verdict = at_threshold(History(replace(facts, entries=None)))
        compacts = verdict.action is Action.COMPACT
        return _to_cut(Cause.THRESHOLD_REACHED, f"{why}.") if compacts else verdict
    window = budget.context_window
    why = f"{tokens:,} tokens are {tokens / window:.0%} of the {window:,} window"
    guessed = sending.total_limit > window
    return send(facts, Cause.WITHIN_BUDGET, why + (", which is a guess." if guessed else "."))


def _to_cut(cause: Cause, why: str) -> Verdict:
    return Verdict(action=Action.COMPACT, cause=cause, explanation=why, max_output=0)


def input_limit(facts: VerdictInput) -> int:
    """The count past which Fit will cut this conversation's history."""
    sending = facts.sending
    assert sending is not None
    reserve = facts.budget.response_reserve if facts.max_output else 0
    most = min(sending.hard_limit, sending.total_limit - reserve)
    return min(most, sending.line or most)


def is_summary_due(facts: VerdictInput, sending: Sending) -> bool:
    """Whether the conversation will need a summary so soon that it should be started now."""
    outlook, tokens = sending.outlook, facts.measurement.tokens
    limit = input_limit(facts) - outlook.held_free
    if not outlook.prepares or outlook.quiet_messages or tokens < limit * LEAST_SHARE:
        return False
    if len(outlook.steps) < LEAST_STEPS:
        return False
    # One large message, such as a document, says nothing of the steps that will follow it.
    growth = facts.measurement.at_rate(median_low(outlook.steps))
    return tokens + LEAD_STEPS * growth > limit


def needs_fit(
    facts: VerdictInput, sending: Sending, verdict: Verdict, is_recall_due: Callable[[], bool]
) -> bool:
    if verdict.action is not Action.CONTINUE or is_summary_due(facts, sending):
        return True
    return sending.outlook.is_cut and is_recall_due()


def after_step(outlook: Outlook, tokens: int, messages: int) -> Outlook:
    """The outlook once a request has grown by these local tokens and messages."""
    if tokens <= 0:
        return outlook
    return replace(
        outlook,
        steps=(*outlook.steps, tokens)[-Outlook.STEPS_KEPT :],
        quiet_messages=max(0, outlook.quiet_messages - messages),
    )
