"""The last step of a fitting: passages for a recall, or for a message that the user has typed.

They stay within the room that is left. `core.fitting.passages` says how much of it they take.
"""

from typing import NamedTuple

from msgspec.structs import replace

from ctxbudget.core.fitting.edits import RemedyKind, Step
from ctxbudget.core.fitting.kept import Outcome, Recalled, Remembered
from ctxbudget.core.fitting.measured import needs_room, worth_sending
from ctxbudget.core.fitting.passages import passage_room
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.core.verdicts.answers import Cause
from ctxbudget.engine.fitting.remedies import Remedies, State


class Recall(NamedTuple):
    state: State
    searches: tuple[Recalled, ...]  # what each one gave, be it nothing
    remembered: Remembered


def recall(remedies: Remedies, state: State) -> Recall:
    searches, is_edited_anew = tuple[Recalled, ...](), state.progress.changed
    if remedies.terms.policy.recall_ratio and not remedies.memory.is_answered(state.progress.edits):
        state, searches = _search(remedies, state)
    last = state.now.estimated.snapshot.last
    before = last.remembered if last and last.remembered else Remembered()
    progress, sizes = state.progress, before
    # Counting the note again would be a tenth of a round that only reuses the last request's view.
    same_cut = last and last.remembered and last.key.generation == progress.generation
    scaled = state.now.measured.facts.measurement.at_rate
    if is_edited_anew or not same_cut:
        sizes = remedies.memory.note_takes(progress.edits, scaled)
    if progress.changed or not same_cut:
        tokens = scaled(remedies.memory.recalled_tokens(progress.edits))
        sizes = replace(sizes, recalled_tokens=tokens)
    remembered = replace(
        sizes,
        recalls=min(before.recalls + len(searches), MAX_TOKENS),
        recalls_found=min(
            before.recalls_found + sum(bool(each.quotes) for each in searches), MAX_TOKENS
        ),
    )
    return Recall(state, searches, remembered)


def _search(remedies: Remedies, state: State) -> tuple[State, tuple[Recalled, ...]]:
    room = passage_room(state.now.measured.facts, remedies.terms.policy)
    found = remedies.memory.recall(state.progress.edits, room)

    after = _with(remedies, state, found)
    crowds = needs_room(after.now.measured) and not needs_room(state.now.measured)
    unasked = any(each.answering is None for own in found.values() for each in own)
    if not worth_sending(after.now.measured) or (crowds and unasked):
        found = {index: tuple(map(_no_room, own)) for index, own in found.items()}
        after = _with(remedies, state, found)
        if not worth_sending(after.now.measured):
            after = state
    return after, tuple(each for own in found.values() for each in own)


def _no_room(recalled: Recalled) -> Recalled:
    return replace(recalled, outcome=Outcome.NO_ROOM, quotes=())


def _with(remedies: Remedies, state: State, found: dict[int, tuple[Recalled, ...]]) -> State:
    edits = state.progress.edits
    changed = {
        index: replace(edits.of(index), recalled=own)
        for index, own in found.items()
        if any(each.answering or each.quotes for each in own)
    }
    if not changed:
        return state
    step = Step(RemedyKind.RECALLED, edits.with_messages(changed), len(changed))
    return remedies.take(state, step, Cause.WITHIN_BUDGET)
