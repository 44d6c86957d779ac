"""A view, and whether it may serve a request. The package's docstring has the table of rules.

A caller that holds the history can forge a view of it, so an opened one is still checked.
"""

from typing import Annotated, ClassVar, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from ctxbudget.core.fitting.edits import Edits, Remedies, Replacement
from ctxbudget.core.fitting.job import Job, Position
from ctxbudget.core.fitting.kept import Kept
from ctxbudget.core.stored.ticket import Name
from ctxbudget.core.usage import Count
from ctxbudget.core.views.comparing import CONTEXT, MOST_CHANGED, Comparison, Outline
from ctxbudget.core.views.history import Found, History, Strength
from ctxbudget.core.views.trail import Indexes, Proof


class Origin(Struct, frozen=True, array_like=True):
    """Whose text a summary holds, beyond the covered messages."""

    MOST_LEFT_OUT: ClassVar[int] = MOST_CHANGED + 1

    session_id: Name = ""
    proof: Proof | None = None
    # The parts that kept changing, and that the summary was therefore written without.
    left_out: Indexes = ()
    # It goes on from a summary of messages that this history no longer holds as they were.
    inherited: bool = False


class Need(Struct, frozen=True, array_like=True):
    """What a view was made for."""

    model: Name
    limits: tuple[int, int, int]  # the most tokens, bytes and images that could be sent
    local: Count  # the price of the whole history


class View(Struct, frozen=True, array_like=True):
    """Either the edits that made a history fit, or a summary of it that is not yet in use."""

    outline: Outline
    covered: Count  # how many messages it stands for, and is locked by
    origin: Origin
    need: Need
    generation: Annotated[int, Meta(ge=0)]
    revision: Count  # of two views of the same messages, the higher is the later
    edits: Edits = Edits()
    remedies: Remedies = ()
    job: Job | None = None

    @property
    def holds_text(self) -> bool:
        return self.job is not None or self.edits.holds_text


class Serving(NamedTuple):
    view: View  # with the indexes of the request's history
    drifted: bool  # that history no longer holds all that the view was made from
    agreed: int  # how many messages the two histories share, those after the cut included

    @property
    def origin(self) -> Origin:
        """Of whatever is built on the view from here on."""
        origin = self.view.origin
        return replace(origin, inherited=True) if self.drifted and self.view.holds_text else origin


def serve(
    view: View, history: History, found: Found, *, session_id: str, named: bool
) -> Serving | None:
    """None where the view must not serve this request."""
    if not _is_sound(view):
        return None
    compared = Comparison(view.outline, view.covered, history, found)
    if compared.out_of_step or compared.reached < view.covered:
        return None
    origin = view.origin
    changed = {index for index in compared.changed if index < view.covered}
    if changed - {CONTEXT, *origin.left_out}:
        return None

    drifted = compared.lost_front or any(index < view.covered for index in compared.cleared)
    needed = Strength.WEAK if drifted or origin.inherited else Strength.NONE
    if CONTEXT in changed and CONTEXT not in origin.left_out:
        needed, drifted = Strength.STRONG, True
    elif changed and session_id != origin.session_id:
        needed = Strength.STRONG
    # A view with no text needs no proof, but another conversation is spared its cuts.
    harmless = session_id == origin.session_id and not view.holds_text
    if needed and not (named or harmless):
        shown = origin.proof.strength_in(history) if origin.proof else Strength.NONE
        if shown < needed:
            replacement = view.edits.replacement
            if view.job or replacement is None or replacement.summary:
                return None
            # A cut with no summary is of use without its text too.
            edits = replace(view.edits, replacement=replace(replacement, kept=Kept()))
            view = replace(view, edits=edits)
    agreed = len(compared.moved) - len(compared.changed)
    return Serving(_moved(view, compared), drifted, agreed)


def _is_sound(view: View) -> bool:
    count, replacement, job = len(view.outline.marks), view.edits.replacement, view.job
    if not 0 < view.covered <= count:
        return False
    if job and not job.is_within(view.covered):
        return False
    return replacement is None or replacement.is_within(view.covered)


def _moved(view: View, compared: Comparison) -> View:
    """Edits of messages that are gone, or are no longer what they were, are left behind."""
    moved, shifted = compared.moved, compared.shifted
    different = {*compared.changed, *compared.cleared} - set(view.origin.left_out)
    covered = shifted(view.covered)
    messages = {
        moved[index]: edit
        for index, edit in view.edits.messages.items()
        if index in moved and index not in different
    }

    def spans(old: tuple[tuple[int, int], ...]) -> tuple[tuple[int, int], ...]:
        new = ((shifted(start), shifted(end)) for start, end in old)
        return tuple((start, end) for start, end in new if start < end)

    def place(old: Position) -> Position:
        intact = old.message in moved and old.message not in different
        return Position(shifted(old.message), old.character if intact else 0)

    replacement: Replacement | None = view.edits.replacement
    if replacement:
        pinned = tuple(moved[index] for index in replacement.pinned if index in moved)
        replacement = replace(
            replacement, keep_from=covered, pinned=pinned, gaps=spans(replacement.gaps)
        )
    if job := view.job:
        parts = (replace(part, start=place(part.start), end=place(part.end)) for part in job.parts)
        job = replace(
            job,
            keep_from=covered,
            parts=tuple(part for part in parts if part.summary or part.start < part.end),
            gaps=spans(job.gaps),
            retry_from=max(0, job.retry_from + covered - view.covered),
        )
    left_out = tuple(
        moved.get(index, CONTEXT) for index in view.origin.left_out if index < 0 or index in moved
    )
    return replace(
        view,
        covered=covered,
        origin=replace(view.origin, left_out=left_out),
        edits=replace(view.edits, messages=messages, replacement=replacement),
        job=job,
    )
