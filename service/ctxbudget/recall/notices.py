"""Tagged texts that a harness sent once, in the user's role or at the end of a tool's result.

They are not taken for the user's words, as a tool's output can look the same. But they are how some
harnesses pass on a project's rules, a skill, or what the user typed while the agent worked. Routine
ones are told apart: they recur, perhaps with other numbers, or come at nearly every step.
"""

from collections import Counter

from ctxbudget.core.fitting.refs import Source
from ctxbudget.recall.frames import Tagged
from ctxbudget.recall.history import Place, TextHistory
from ctxbudget.recall.typed import Typed

# A tag that has something new to say in this share of the steps, and this often, is routine.
_ROUTINE_SHARE, _OFTEN = 1 / 3, 3


def find_notices(history: TextHistory, typed: Typed) -> list[tuple[Place, Tagged]]:
    """The oldest first."""
    found: list[tuple[Place, Tagged]] = []
    steps, step_of, spoken = 0, {}, set(typed.places)
    for message, skim in enumerate(history.skims):
        steps += any(each.source in (Source.ASSISTANT, Source.CALL) for each in skim.outlines)
        step_of[message] = steps
        for part, outline in enumerate(skim.outlines):
            for tagged in outline.tagged:
                if tagged.tag in typed.harness_tags and (message, part) not in spoken:
                    found.append((Place(message, part), tagged))

    copies = Counter(tagged.wording for _, tagged in found)
    once = [(place, tagged) for place, tagged in found if copies[tagged.wording] == 1]
    news = Counter(tag for tag, _ in {(each.tag, step_of[place.message]) for place, each in once})
    routine = {tag for tag, count in news.items() if count >= max(_OFTEN, steps * _ROUTINE_SHARE)}
    routine |= typed.output_tags
    return [(place, tagged) for place, tagged in once if tagged.tag not in routine]
