"""Where a history may be cut. `planner` chooses among those places.

Theory of operation. A cut is an index: the messages before it are summarised, leading system
messages aside, and the rest are kept. Each message names the last later message that must stay with
it, such as the final result of its calls. A running maximum of those gives, for each index, how far
the messages before it reach, and a cut is valid where they reach no further than the cut. So no cut
parts a call from its results or an assistant turn from its fragments, something is always kept, and
the work is linear in the number of messages.
"""

from collections.abc import Callable, Sequence
from heapq import nlargest
from itertools import accumulate, pairwise
from typing import NamedTuple

from ctxbudget.core.conversation import Role
from ctxbudget.core.priced import PricedMessage, opens_tail

MIN_PRUNABLE_TOKENS = 256
MAX_PRUNABLE = 20


class Cut(NamedTuple):
    keep_from: int
    freed: int
    kept: int
    # It removes a call that never got a result, or the only declaration of a tool.
    last_resort: bool = False


class Prunable(NamedTuple):
    call_id: str
    tokens: int
    message_index: int


class MediaDrop(NamedTuple):
    message_index: int
    media: int  # how many, counted from the message's first


class Plan(NamedTuple):
    summarize_from: int
    keep_from: int
    kept_tokens: int
    freed_tokens: int
    prunable: Sequence[Prunable] = ()
    summary_fits: bool = True
    pinned: Sequence[int] = ()
    drop_media: Sequence[MediaDrop] = ()
    strip_thinking: bool = False
    chunk_starts: Sequence[int] = ()


class Room(NamedTuple):
    """What one summary call can take of the history."""

    summary_tokens: int
    summary_bytes: int | None = None
    summary_images: int | None = None
    carried_summary: int = 0  # every call but the first also holds the summary so far


def history_start(entries: Sequence[PricedMessage]) -> int:
    return next((i for i, e in enumerate(entries) if e.role is not Role.SYSTEM), len(entries))


def find_cuts(entries: Sequence[PricedMessage], scaled: Callable[[int], int]) -> list[Cut]:
    """Every valid cut, shallowest first, in the provider's tokens."""
    # needs[i]: the last message that must stay with message i.
    needs = [index + entry.tied_ahead for index, entry in enumerate(entries)]
    callers: dict[str, int] = {}
    waiting: dict[str, list[int]] = {}
    for index, entry in enumerate(entries):
        for call_id in entry.calls:
            callers[call_id] = index
            waiting.setdefault(call_id, []).append(index)
        for call_id, _ in entry.results:
            # Ids are reused, and one call may get several results: the latest call owns them.
            caller = waiting[call_id].pop() if waiting.get(call_id) else callers.get(call_id)
            if caller is not None:
                needs[caller] = max(needs[caller], index)

    opens = [opens_tail(entries[i - 1] if i else None, e) for i, e in enumerate(entries)]
    last_turn = max(
        (i for i, e in enumerate(entries) if e.role is Role.ASSISTANT and opens[i]), default=0
    )
    start = history_start(entries)
    first_needed = next((i for i in range(start, len(entries)) if entries[i].pinned), len(entries))
    for caller in (index for indexes in waiting.values() for index in indexes):
        if caller >= last_turn:
            needs[caller] = len(entries)
        elif not _answered_without_id(entries, caller):
            first_needed = min(first_needed, caller)

    sums = [0, *accumulate(entry.tokens for entry in entries)]
    reach = list(accumulate(needs, max))
    return [
        Cut(i, scaled(sums[i] - sums[start]), scaled(sums[-1] - sums[i]), i > first_needed)
        for i in range(start + 1, len(entries))
        if opens[i] and reach[i - 1] < i and sums[i] > sums[start]
    ]


def _answered_without_id(entries: Sequence[PricedMessage], caller: int) -> bool:
    """A caller that sends only its own counts may leave the ids out of its tool messages."""
    following = entries[caller + 1]
    return following.role is Role.TOOL and not following.results


def draw_plan(
    entries: Sequence[PricedMessage],
    cut: Cut,
    pinned: Sequence[int],
    scaled: Callable[[int], int],
    room: Room,
) -> Plan:
    """The cut that the planner chose, spelt out for a harness that makes it itself."""
    results = (
        Prunable(call_id, scaled(tokens), index)
        for index, entry in enumerate(entries[: cut.keep_from])
        for call_id, tokens in entry.results
    )
    large = (result for result in results if result.tokens >= MIN_PRUNABLE_TOKENS)
    chunk_starts = _chunk_starts(entries, cut.keep_from, scaled, room)
    fits = len(chunk_starts) == 1 and cut.freed <= room.summary_tokens
    return Plan(
        summarize_from=history_start(entries),
        keep_from=cut.keep_from,
        kept_tokens=cut.kept,
        freed_tokens=cut.freed,
        prunable=nlargest(MAX_PRUNABLE, large, key=lambda result: result.tokens),
        summary_fits=fits,
        pinned=pinned,
        chunk_starts=() if fits else chunk_starts,
    )


def _chunk_starts(
    entries: Sequence[PricedMessage], keep_from: int, scaled: Callable[[int], int], room: Room
) -> list[int]:
    """As few chunks as fit, each ending at a valid cut, so that each is a valid request."""
    tokens = [0, *accumulate(entry.tokens for entry in entries)]
    sizes = [0, *accumulate(entry.size_bytes for entry in entries)]
    images = [0, *accumulate(entry.images for entry in entries)]
    starts = [history_start(entries)]

    def fits(first: int, end: int) -> bool:
        carried = room.carried_summary if starts[1:] else 0
        return (
            scaled(tokens[end] - tokens[first]) + carried <= room.summary_tokens
            and sizes[end] - sizes[first] <= (room.summary_bytes or sizes[-1])
            and images[end] - images[first] <= (room.summary_images or images[-1])
        )

    ends = [cut.keep_from for cut in find_cuts(entries, scaled) if cut.keep_from <= keep_from]
    for earlier, end in pairwise(ends):
        if not fits(starts[-1], end):
            starts.append(earlier)
    return starts
