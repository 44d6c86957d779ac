"""What has happened to a session, for people. No event holds prompt text.

Growth is not stored, as it happens at every step. It shows between the sizes that other events
give, and between the last of those and the session's last decision.
"""

from collections.abc import Sequence

from ctxbudget.core.decision import Decision
from ctxbudget.core.fitting.edits import Remedy, RemedyKind
from ctxbudget.core.stored.state import Limit, Record
from ctxbudget.core.usage import Failure
from ctxbudget.core.verdicts.answers import Action

MAX_EVENTS = 50
# An event that is told twice within this time is one event, as when a call was hedged.
_ECHO_NS = 5 * 10**9
_REMEDY_NAMES = {int(kind): kind.name.lower() for kind in RemedyKind}


class Event(Record, frozen=True):
    at_ns: int
    kind: str  # see SessionEvent in the proto
    explanation: str
    # The size of the session's prompt before it and after it; 0 where it does not tell.
    before: int = 0
    after: int = 0


class Timeline(Record, frozen=True):
    events: tuple[Event, ...] = ()  # oldest first


def extended(timeline: Timeline, news: Sequence[Event], *, deleted_ns: int) -> Timeline:
    events: list[Event] = []
    for event in sorted([*timeline.events, *news], key=lambda each: each.at_ns):
        if event.at_ns > deleted_ns and not any(_echoes(event, each) for each in events):
            events.append(event)
    return Timeline(tuple(events[-MAX_EVENTS:]))


def _echoes(event: Event, earlier: Event) -> bool:
    if event.kind != earlier.kind:
        return False
    same = (event.explanation, event.before) == (earlier.explanation, earlier.before)
    return event.kind == "started" or (same and event.at_ns - earlier.at_ns < _ECHO_NS)


def with_growth(events: Sequence[Event], last_tokens: int, last_ns: int) -> list[Event]:
    """`last_tokens` and `last_ns` are of the last decision, or 0."""
    shown: list[Event] = []
    size = 0
    for event in events:
        if 0 < size < event.before:
            shown.append(_growth(event.at_ns, size, event.before))
        shown.append(event)
        size = event.after or event.before or size
    if 0 < size < last_tokens and last_ns > events[-1].at_ns:
        shown.append(_growth(last_ns, size, last_tokens))
    return shown[-MAX_EVENTS:]


def _growth(at_ns: int, before: int, after: int) -> Event:
    return Event(at_ns, "grew", f"Grew from {before:,} to {after:,} tokens.", before, after)


def refusal(at_ns: int, failure: Failure, tokens: int) -> Event:
    kind = failure.kind.name.lower().replace("_", " ")
    limit = f", with a limit of {failure.limit:,}" if failure.limit else ""
    text = f"The provider refused a call of {tokens:,} tokens: {kind}{limit}."
    return Event(at_ns, "refused", text, tokens)


def limit_learned(at_ns: int, limit: Limit) -> Event:
    kind, basis = limit.kind.name.lower().replace("_", " "), limit.basis.name.lower()
    return Event(at_ns, "limit_learned", f"Learned a limit on {kind} of {limit.value:,} ({basis}).")


def of_decision(decision: Decision, last: Decision | None, news: Sequence[Remedy]) -> list[Event]:
    """What sets a decision apart from the last. `news` are the remedies that Fit has added."""
    now_ns, tokens, events = decision.decided_ns, decision.measurement.tokens, []
    before = tokens + sum(_input_freed(each) for each in news)
    if last is None:
        text = f"Began with {before:,} tokens, on {decision.key.model}."
        events.append(Event(now_ns, "started", text, before))
    elif decision.key.generation > last.key.generation and not news:
        earlier = last.measurement.tokens
        text = f"Its history was compacted from {earlier:,} to {tokens:,} tokens."
        events.append(Event(now_ns, "compacted", text, earlier, tokens))
    for remedy in news:
        # The output is lowered at every step near the limit, which would crowd out all else.
        if remedy.kind in _REMEDY_NAMES and not _is_lowered_again(remedy, last):
            after = before - _input_freed(remedy)
            kind = _REMEDY_NAMES[remedy.kind]
            events.append(Event(now_ns, kind, remedy.explanation, before, after))
            before = after
    if decision.action is Action.OVER_BUDGET and not (last and last.action is Action.OVER_BUDGET):
        events.append(Event(now_ns, "over_budget", decision.explanation, tokens))
    return events


def _input_freed(remedy: Remedy) -> int:
    return 0 if remedy.kind == RemedyKind.OUTPUT_LOWERED else remedy.tokens_freed


def _is_lowered_again(remedy: Remedy, last: Decision | None) -> bool:
    earlier = last.last_fit.remedies if last and last.last_fit else ()
    was_lowered = any(each.kind == RemedyKind.OUTPUT_LOWERED for each in earlier)
    return remedy.kind == RemedyKind.OUTPUT_LOWERED and was_lowered
