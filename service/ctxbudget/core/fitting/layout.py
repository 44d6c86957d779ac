"""The order of the messages around a cut, such that strict chat templates accept it."""

from collections.abc import Sequence
from enum import Enum, auto

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting.edits import Replacement


class Written(Enum):
    """A message that the fitting writes."""

    NOTE = auto()  # the user's pinned words and the summary
    BRIDGE = auto()  # a word from the assistant, between two messages of the user's


# A message of the history, by its index, or one that the fitting wrote.
Place = int | Written


def lay_out(roles: Sequence[Role], replacement: Replacement | None) -> list[Place]:
    """Leading system messages, the note, other pinned messages, and the history that is kept.

    Pinned system messages follow the note, since one API takes them only after a user's.
    """
    if replacement is None:
        return list(range(len(roles)))
    keep_from = replacement.keep_from
    leading = next((i for i in range(keep_from) if roles[i] is not Role.SYSTEM), keep_from)
    apart = [i for i in replacement.pinned if i >= leading and roles[i] is not Role.USER]
    following = [*apart, *range(keep_from, len(roles))]
    speaker = next((n for n, i in enumerate(following) if roles[i] is not Role.SYSTEM), None)
    places: list[Place] = [*range(leading), Written.NOTE, *following]
    if speaker is not None and roles[following[speaker]] is Role.USER:
        places.insert(leading + 1 + speaker, Written.BRIDGE)
    return places


def before_instruction(
    roles: Sequence[Role], replacement: Replacement | None, end: int
) -> list[Place]:
    """The messages before `end` as they are sent now, ready for one more from the user."""
    places = lay_out(roles[:end], replacement)
    speakers = (
        each
        for each in reversed(places)
        if not isinstance(each, int) or roles[each] is not Role.SYSTEM
    )
    last = next(speakers, Written.BRIDGE)
    answered = roles[last] is Role.ASSISTANT if isinstance(last, int) else last is Written.BRIDGE
    return places if answered else [*places, Written.BRIDGE]
