"""What has happened to a session, for people. No event holds prompt text.

Growth is not stored, as it happens at every step. It shows between the sizes that other events
give, and between the last of those and the session's last decision.
"""

from collections.abc import Sequence

from ctxbudget.core.stored.state import Limit, Record
from ctxbudget.core.usage import Failure

MAX_EVENTS = 50
# An event that is told twice within this time is one event, as when a call was hedged.
_ECHO_NS = 5 * 10**9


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
