"""Tagged texts that a harness sent, in the user's role or at the end of a tool's result.

They are not taken for the user's words, as a tool's output can look the same. But they are how some
harnesses pass on a project's rules, a skill, or what the user typed while the agent worked.

One tag may serve for all of those and for routine reminders too, so texts that open with the same
words are taken for one *kind*. A text is routine if it keeps recurring, perhaps with other numbers,
or if its kind or its tag comes at most steps. Of any other kind the latest few stay.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ctxbudget.core.fitting.refs import Source
from ctxbudget.recall.frames import Tagged
from ctxbudget.recall.history import Place, TextHistory
from ctxbudget.recall.typed import Typed

_OFTEN = 3
_MOST_STEPS = 2 / 3
_MOST_OF_A_KIND = 12


class Notice(NamedTuple):
    place: Place
    tagged: Tagged
    step: int  # 0 before the assistant has spoken


def find_notices(history: TextHistory, typed: Typed) -> list[Notice]:
    """The most worth keeping first: those of the rarest kind, and of one kind the latest."""
    found: list[Notice] = []
    steps, spoken, tags = 0, set(typed.places), typed.harness_tags - typed.output_tags
    for message, skim in enumerate(history.skims):
        steps += any(each.source in (Source.ASSISTANT, Source.CALL) for each in skim.outlines)
        for part, outline in enumerate(skim.outlines):
            if outline.tagged and (place := Place(message, part)) not in spoken:
                found += (Notice(place, each, steps) for each in outline.tagged if each.tag in tags)

    copies = Counter(each.tagged.wording for each in found)
    found = [each for each in found if copies[each.tagged.wording] < _OFTEN]
    found = _without_routine(found, steps, lambda tagged: tagged.kind)
    found = _without_routine(found, steps, lambda tagged: tagged.tag)

    by_kind: dict[int, list[Notice]] = {}
    for notice in reversed(found):
        by_kind.setdefault(notice.tagged.kind, []).append(notice)
    return [each for kind in sorted(by_kind.values(), key=len) for each in kind[:_MOST_OF_A_KIND]]


def _without_routine(
    found: list[Notice], steps: int, group_of: Callable[[Tagged], int]
) -> list[Notice]:
    """What came before the work began is never routine."""
    seen = Counter(group for group, _ in {(group_of(each.tagged), each.step) for each in found})
    often = max(_OFTEN, steps * _MOST_STEPS)
    return [each for each in found if not each.step or seen[group_of(each.tagged)] < often]
