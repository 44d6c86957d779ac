"""The next move: cannot fit, compact, reduce the output or continue.

Theory of operation. Nearly every prompt is under all of its lines, and is answered from its totals
alone. Only one that is past a line, or was refused, has its messages listed (`history`). Then the
first of these rules that holds gives the verdict:

1. The provider refused one part of it: remove that part (`bulk`).
2. Even the shortest valid prompt is too long: CANNOT_FIT, with what to shrink.
3. It has too many bytes or images: cut or drop media (`bulk`).
4. It may pass the hard limit, or was refused: compact, if that can free anything.
5. It has reached the compaction line: compact, if that is worth a model call.
6. It is sent, with as much output as fits (`output`).

Invariant: a harness that obeys never loops, whatever its summariser writes. A compaction is judged
by what the last one really freed (`compactions`): a summary alone is not summarised again, at most
two cuts follow one another, and one that ended near the line waits for the prompt to grow.
"""

from ctxbudget.core.priced import Notice
from ctxbudget.core.verdicts import bulk
from ctxbudget.core.verdicts.answers import Action, Cause, Verdict, VerdictInput
from ctxbudget.core.verdicts.history import History
from ctxbudget.core.verdicts.output import LEAST_OUTPUT, send, trusted_tokens

__all__ = ["Action", "Cause", "Verdict", "VerdictInput", "judge"]


def judge(facts: VerdictInput) -> Verdict:
    """The verdict on one measured request. It is pure, and linear in the number of messages."""
    measurement, budget = facts.measurement, facts.budget
    if (
        measurement.tokens < budget.compact_at
        and measurement.upper_bound <= budget.hard_limit
        and not (facts.refused or facts.refused_part)
        and not (bulk.has_too_many_bytes(facts) or bulk.has_too_many_images(facts))
    ):
        return _within_budget(facts)
    history = History(facts)
    return (
        bulk.judge_refused_part(history)
        or _cannot_fit(history)
        or bulk.judge_size(history)
        or _must_compact(history)
        or at_threshold(history)
    )


def _within_budget(facts: VerdictInput) -> Verdict:
    tokens, window, line = (
        facts.measurement.tokens,
        facts.budget.context_window,
        facts.budget.compact_at,
    )
    why = (
        f"{tokens:,} tokens are {tokens / window:.0%} of the {window:,} window, "
        f"{line - tokens:,} below the compaction line of {line:,}."
    )
    return send(facts, Cause.WITHIN_BUDGET, why)


def _cannot_fit(history: History) -> Verdict | None:
    facts, fixed, tokens = history.facts, history.fixed, history.measurement.tokens
    hard_limit = facts.firm_hard_limit
    least = tokens - (history.cuts[-1].freed if history.cuts else 0)
    parts = f"{fixed:,} of system prompt and tools and {least - fixed:,} of messages"
    if facts.refused and not history.cuts:
        cause = Cause.PROVIDER_REFUSED
        why = (
            f"The provider refused this input as too long, and none of its {tokens:,} tokens "
            f"can be cut ({parts})."
        )
    elif trusted_tokens(facts, least) <= hard_limit:
        return None
    elif trusted_tokens(facts, fixed) > hard_limit:
        cause = Cause.SYSTEM_AND_TOOLS_TOO_LARGE
        why = (
            f"The system prompt and tools alone take {fixed:,} tokens, {fixed - hard_limit:,} over "
            f"the hard limit of {hard_limit:,}."
        )
    else:
        cause = Cause.TAIL_TOO_LARGE
        why = (
            f"What cannot be cut takes {least:,} tokens ({parts}), over the hard limit of "
            f"{hard_limit:,}."
        )
    if shrink := history.shrink_to_fit():
        index, size, target = max(shrink, key=lambda each: each.tokens)
        why += f" Shrink message {index} from {size:,} to {target:,} tokens"
        why += f", and {len(shrink) - 1} more as listed." if shrink[1:] else "."
    elif cause is Cause.SYSTEM_AND_TOOLS_TOO_LARGE:
        why += " Shorten the system prompt or offer fewer tools."
    else:
        why += " Shrink the last messages, the system prompt or the tools."
        why += " Sizes need the whole history in one prompt." if history.entries is None else ""
    return history.cannot_fit(cause, why, shrink=shrink)


def _must_compact(history: History) -> Verdict | None:
    measurement, hard_limit = history.measurement, history.budget.hard_limit
    tokens, upper_bound = measurement.tokens, measurement.upper_bound
    if not history.cuts:
        return None
    if history.facts.refused:
        cause = Cause.PROVIDER_REFUSED
        why = (
            f"The provider refused this input as too long, and at {tokens:,} tokens against a "
            f"hard limit of {hard_limit:,} it has not shrunk."
        )
    elif upper_bound > hard_limit:
        may_well_fit = tokens + LEAST_OUTPUT <= history.facts.firm_hard_limit
        if may_well_fit and history.gain(history.cuts) <= history.worthwhile // 5:
            return None
        cause = Cause.HARD_LIMIT_EXCEEDED
        why = (
            f"{tokens:,} tokens may be as many as {upper_bound:,}, over the hard limit of "
            f"{hard_limit:,}."
        )
    else:
        return None
    # A last resort holds back every later cut, so it is taken when nothing else will do.
    safe = history.safe_cuts
    enough = safe and upper_bound - history.gain(safe) <= hard_limit
    return history.compact(cause, why, safe if enough else history.cuts)


def at_threshold(history: History) -> Verdict:
    """For a prompt that may be sent: COMPACT only where that is worth a model call."""
    facts, measurement, budget = history.facts, history.measurement, history.budget
    tokens, line = measurement.tokens, budget.compact_at
    if tokens < line and measurement.upper_bound <= budget.hard_limit:
        return _within_budget(facts)
    if tokens < line:
        why = (
            f"{tokens:,} tokens may be as many as {measurement.upper_bound:,}, over the hard "
            f"limit of {budget.hard_limit:,}, but nothing worth a summary can be cut."
        )
        return _send_anyway(facts, Cause.COMPACTION_WOULD_NOT_HELP, why)

    reached = f"{tokens:,} tokens have reached the compaction line of {line:,}"
    left_at = measurement.hidden + measurement.scaled(facts.compaction.left)
    resume_at = left_at + min((budget.hard_limit - left_at) // 2, budget.usable // 4)
    if facts.compaction.left and left_at >= line - history.worthwhile and tokens < resume_at:
        why = (
            f"{reached}, but the last compaction left {left_at:,}, so the next waits for "
            f"{resume_at:,}."
        )
        return _send_anyway(facts, Cause.RECENTLY_COMPACTED, why)

    gain = history.gain(history.safe_cuts)
    if gain < max(1, history.worthwhile):
        why = (
            f"{reached}, but compacting would gain only {gain:,}; the system prompt and tools "
            f"take {history.fixed:,}."
        )
        return _send_anyway(facts, Cause.COMPACTION_WOULD_NOT_HELP, why)
    window = budget.context_window
    why = f"{reached} ({window:,} window - {window - line:,} headroom)."
    return history.compact(Cause.THRESHOLD_REACHED, why, history.safe_cuts)


def _send_anyway(facts: VerdictInput, cause: Cause, why: str) -> Verdict:
    return send(facts, cause, why, (Notice(cause.name, why),))
