"""What a conversation's last request shows about this one. A trail holds no text.

It may take one conversation for another that began alike. That costs a shared session and nothing
more: a summary passes only with `proof`, which is an answer that the request itself holds.
"""

from typing import Annotated

from msgspec import Meta, Struct

from ctxbudget.core.stored.ticket import Name
from ctxbudget.core.usage import Count
from ctxbudget.core.views.comparing import CONTEXT, MOST_CHANGED, Comparison, Outline
from ctxbudget.core.views.history import Found, History, Kind, Strength

# Harnesses put reminders in the last messages, and take them out again a step later.
PASSING_MESSAGES = 2
# A history that has changed for the worse in this many steps in a row is expected to go on so.
UNSETTLED_STEPS = 2

Indexes = Annotated[tuple[int, ...], Meta(max_length=MOST_CHANGED + 1)]


class Proof(Struct, frozen=True, array_like=True):
    """An answer that the conversation was seen to gain."""

    gist: bytes
    strength: Strength

    @classmethod
    def at(cls, history: History, index: int, strength: Strength) -> "Proof":
        return cls(history.messages[index].gist[:8], strength)

    def strength_in(self, history: History) -> Strength:
        held = any(message.gist[:8] == self.gist for message in reversed(history.messages))
        return self.strength if held else Strength.NONE


class Standing(Struct, frozen=True, array_like=True):
    """What is known of a conversation as of one request. The default is for one never seen."""

    session_id: Name = ""
    proof: Proof | None = None
    steps: Count = 0  # in a row, at which it has gained an answer
    appended: bool = False  # this request only added to the last one
    changed: Indexes = ()  # the parts that this request changed
    volatile: Indexes = ()  # those that changed at the step before as well
    # How many steps in a row have changed what no view can follow, and where the last one did.
    unsettled_steps: Count = 0
    unsettled_at: int = 0
    # Its callers end before a summary in the background can, so one would be paid for in vain.
    abandons: bool = False

    def is_unsettled_before(self, keep_from: int) -> bool:
        """Whether a summary of these messages would be thrown away at the next step."""
        return self.unsettled_steps >= UNSETTLED_STEPS and self.unsettled_at < keep_from


class Trail(Struct, frozen=True, array_like=True):
    outline: Outline
    standing: Standing


def follow(trail: Trail, history: History, found: Found, *, named: bool) -> Standing | None:
    """The standing of a request that goes on from the trail's. None if it does not."""
    old, before = trail.outline.marks, trail.standing
    compared = Comparison(trail.outline, len(old), history, found)
    if found.exact and len(history) == len(old):
        return before  # the same request again
    gained = [
        index
        for index in range(compared.new_reached, len(history))
        if history.marks[index].kind is Kind.ANSWER
    ]
    passing_from = max(len(old) - PASSING_MESSAGES, _after_last_answer(trail.outline))
    if not gained or compared.reached < passing_from:
        return None

    lasting = sorted(index for index in compared.changed if index < passing_from)
    changed = tuple(
        CONTEXT if index == CONTEXT else compared.moved[index]
        for index in lasting[: MOST_CHANGED + 1]
    )
    again = [new for index, new in zip(lasting, changed, strict=False) if index in before.changed]
    same_end = compared.reached == len(old) and len(lasting) == len(compared.changed)
    proof = before.proof
    # Where the last message differs, this may be another user of the same opening.
    if same_end or before.steps:
        most = Strength.WEAK if CONTEXT in changed or not same_end else Strength.STRONG
        new = _best_proof(history, gained, most)
        if new and new.strength >= (proof.strength_in(history) if proof else Strength.NONE):
            proof = new

    is_proven = named or (proof is not None and proof.strength_in(history) > Strength.NONE)
    unsettled = [index for index in changed if index not in again]
    if compared.out_of_step or (compared.lost_front and not is_proven):
        unsettled.append(history.start)
    if not is_proven:
        unsettled += map(compared.shifted, compared.cleared)
    # Two agents that make the same calls, with no ids, can still be told apart by all the rest.
    is_another = compared.out_of_step and not is_proven and not _opens_alike(trail.outline, history)
    return Standing(
        session_id="" if is_another else before.session_id,
        proof=proof,
        steps=min(before.steps + 1, 2**16),
        appended=not (lasting or compared.cleared or compared.lost_front or compared.out_of_step),
        changed=changed,
        volatile=tuple(again),
        unsettled_steps=min(before.unsettled_steps + 1, 2**16) if unsettled else 0,
        unsettled_at=min(unsettled, default=0),
        abandons=before.abandons,
    )


def _opens_alike(outline: Outline, history: History) -> bool:
    old, new = (
        next((mark.whole for mark in marks if mark.kind is Kind.TYPED), None)
        for marks in (outline.marks, history.marks)
    )
    return old == new


def _after_last_answer(outline: Outline) -> int:
    """A request may end in the start of an answer, which the next one holds in full."""
    marks = outline.marks
    answers = (i for i in reversed(range(len(marks) - 1)) if marks[i].kind is Kind.ANSWER)
    return next(answers, -1) + 1


def _best_proof(history: History, gained: list[int], most: Strength) -> Proof | None:
    """The latest of the strongest, as it outlasts the others where the front falls off."""
    best = max(reversed(gained), key=lambda index: history.messages[index].strength)
    strength = min(history.messages[best].strength, most)
    return Proof.at(history, best, strength) if strength else None
