"""The order of the messages around a summary, such that strict chat templates accept it."""

from collections.abc import Sequence
from typing import NamedTuple

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting.edits import Replacement
from ctxbudget.core.fitting.texts import BRIDGE, replacement_text


class NewMessage(NamedTuple):
    role: Role
    text: str


# A message of the request as it was sent, by its index, or one that the fitting wrote.
Place = int | NewMessage

_BRIDGE = NewMessage(Role.ASSISTANT, BRIDGE)


def lay_out(roles: Sequence[Role], replacement: Replacement | None) -> list[Place]:
    """Leading system messages, the pinned messages, the summary, and the history that is kept.

    Pinned system messages follow the summary, since one API takes them only after a user's.
    """
    if replacement is None:
        return list(range(len(roles)))
    keep_from, last = replacement.keep_from, len(roles) - 1
    leading = next((i for i in range(keep_from) if roles[i] is not Role.SYSTEM), keep_from)
    pinned = sorted(index for index in replacement.pinned if index >= leading)
    spoken = [index for index in pinned if roles[index] is not Role.SYSTEM and index != last]
    system = [index for index in pinned if roles[index] is Role.SYSTEM and index != last]
    # A question that was itself too large to keep whole must still be what the model answers.
    kept = [last] if last in pinned else list(range(keep_from, len(roles)))

    places: list[Place] = list(range(leading))
    for index, following in zip(spoken, [*(roles[i] for i in spoken[1:]), Role.USER], strict=False):
        places += [index, _BRIDGE] if roles[index] is following is Role.USER else [index]
    places += [NewMessage(Role.USER, replacement_text(replacement)), *system]
    next_speaker = next((roles[i] for i in kept if roles[i] is not Role.SYSTEM), None)
    notes = next((n for n, i in enumerate(kept) if roles[i] is not Role.SYSTEM), len(kept))
    bridge = [_BRIDGE] if next_speaker is Role.USER else []
    return [*places, *kept[:notes], *bridge, *kept[notes:]]


def ask_after(roles: Sequence[Role], end: int, instruction: str) -> list[Place]:
    """The messages before `end` as they stand, and then an instruction from the user."""
    speakers = (roles[i] for i in reversed(range(end)) if roles[i] is not Role.SYSTEM)
    bridge = [] if next(speakers, Role.ASSISTANT) is Role.ASSISTANT else [_BRIDGE]
    return [*range(end), *bridge, NewMessage(Role.USER, instruction)]
