"""How a history differs from an earlier one, given one message that both are known to hold.

From that message the two are walked backwards and forwards, so the work is linear.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from ctxbudget.core.views.history import Found, History, Kind, Mark

# Among the indexes of parts that have changed, this one stands for the context.
CONTEXT = -1
# More messages than this do not change by themselves: the two histories are out of step.
MOST_CHANGED = 4


class Outline(Struct, frozen=True, array_like=True):
    """A history as a record keeps it."""

    context: bytes
    marks: tuple[Mark, ...]

    @classmethod
    def of(cls, history: History) -> "Outline":
        return cls(history.context, tuple(history.marks))


class Comparison:
    """Of `old`, whose first `locked` messages made the lock that was `found` in `history`.

    All indexes are the old history's, unless they are said to be new.
    """

    def __init__(self, old: Outline, locked: int, history: History, found: Found) -> None:
        self._old, self._new = old.marks, history.marks
        self._old_start = _first(self._old, 0, (Kind.TYPED, Kind.RESULT, Kind.ANSWER, Kind.THOUGHT))
        self._new_start = history.start
        self.moved: dict[int, int] = {}  # each message's new index, if it is still there
        self.changed: list[int] = [] if old.context == history.context else [CONTEXT]
        self.cleared: list[int] = []
        self.lost_front = False
        self.out_of_step = False

        anchor = locked - 1
        while not found.exact and anchor >= 0 and self._old[anchor].kind is not Kind.ANSWER:
            anchor -= 1
        if found.exact and anchor == found.at:
            self.moved = {index: index for index in range(self._old_start, locked)}
        elif found.exact or anchor < 0:
            self.out_of_step = True
        else:
            self._walk_back(anchor, found.at)
        # The first old message that was not found again, and the new index that follows.
        self.reached, self.new_reached = self._walk_on(anchor + 1, found.at + 1)
        self.out_of_step |= sum(0 <= index < locked for index in self.changed) > MOST_CHANGED

    def shifted(self, index: int) -> int:
        """The new index of this message or, if it is gone, of the next one that is not."""
        place = bisect_left(self._survivors, index)
        if place == len(self._survivors):
            return self.new_reached
        return self.moved[self._survivors[place]]

    @cached_property
    def _survivors(self) -> list[int]:
        return sorted(self.moved)

    def _walk_back(self, old: int, new: int) -> None:
        # A harness that drops its oldest turns may keep the opening in front of the rest.
        opening_end = _first(self._new, self._new_start, (Kind.ANSWER, Kind.THOUGHT))
        while old >= self._old_start and new >= self._new_start:
            if self._is_lost_thought(old, new):
                old -= 1
            elif self._pair(old, new, may_have_changed=new >= opening_end):
                old, new = old - 1, new - 1
            else:
                break
        opening = new + 1 - self._new_start
        left = old + 1 - self._old_start
        if new >= opening_end or opening > left:
            self.out_of_step = True
            return
        for offset in range(opening):
            if not self._pair(self._old_start + offset, self._new_start + offset):
                self.out_of_step = True
        self.lost_front = left > opening
        # What is missing must be whole turns. A user's message alone was deleted on purpose.
        missing = self._old[self._old_start + opening : old + 1]
        if opening and missing and all(mark.kind is Kind.TYPED for mark in missing):
            self.out_of_step = True

    def _walk_on(self, old: int, new: int) -> tuple[int, int]:
        while old < len(self._old) and new < len(self._new):
            if self._is_lost_thought(old, new):
                old += 1
            elif self._pair(old, new):
                old, new = old + 1, new + 1
            else:
                break
        return old, new

    def _is_lost_thought(self, old: int, new: int) -> bool:
        lost = self._old[old].kind is Kind.THOUGHT and self._new[new].kind is not Kind.THOUGHT
        if lost:
            self.cleared.append(old)
        return lost

    def _pair(self, old: int, new: int, *, may_have_changed: bool = True) -> bool:
        """Takes the two for one message, if they can be."""
        before, now = self._old[old], self._new[new]
        if before.whole != now.whole:
            if before.kind is not now.kind:
                return False
            if self._was_cleared(before, now):
                self.cleared.append(old)
            elif may_have_changed:
                self.changed.append(old)
            else:
                return False
        self.moved[old] = new
        return True

    def _was_cleared(self, before: Mark, now: Mark) -> bool:
        """Whether something bulky was taken out, and nothing was said differently."""
        shrank = now.size <= before.size // 2
        if before.has_media and not now.has_media and shrank:
            return True  # a note may stand in the place of the media
        if before.frame != now.frame:
            return False
        is_placeholder = now.kind is Kind.RESULT and self._fillings[now.filling] > 1
        return shrank or is_placeholder or before.filling == now.filling

    @cached_property
    def _fillings(self) -> Counter[int]:
        return Counter(mark.filling for mark in self._new)


def _first(marks: Sequence[Mark], start: int, kinds: tuple[Kind, ...]) -> int:
    return next((i for i in range(start, len(marks)) if marks[i].kind in kinds), len(marks))
