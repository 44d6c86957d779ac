"""Verdicts on what is not tokens: the body's bytes, its images, and one part that was refused.

Each comes with two cures where it can. A harness that only knows how to summarise follows the cut,
and one that can edit messages drops the media or shrinks the text, which keeps its history.
"""

from itertools import accumulate

from msgspec.structs import replace

from ctxbudget.core.stored.state import Culprit
from ctxbudget.core.verdicts import shrinking
from ctxbudget.core.verdicts.answers import Cause, Verdict, VerdictInput
from ctxbudget.core.verdicts.compactions import MAX_ROUNDS
from ctxbudget.core.verdicts.history import History
from ctxbudget.core.verdicts.plan import Cut, MediaDrop, history_start
from ctxbudget.core.verdicts.shrinking import Shrink

# One step can add megabytes, and a body past our own limit cannot even be asked about.
BYTES_THRESHOLD = 0.9
# A cure goes down to this share of the limit, so that the prompt cache is broken rarely.
TARGET_SHARE = 0.5
_UNLIMITED = 2**62


def has_too_many_images(facts: VerdictInput) -> bool:
    return facts.totals.images > (facts.budget.max_images or _UNLIMITED)


def has_too_many_bytes(facts: VerdictInput) -> bool:
    return facts.totals.body_bytes >= BYTES_THRESHOLD * (facts.budget.max_body_bytes or _UNLIMITED)


def is_past_a_limit(facts: VerdictInput) -> bool:
    most_bytes = facts.budget.max_body_bytes or _UNLIMITED
    return has_too_many_images(facts) or facts.totals.body_bytes > most_bytes


def judge_refused_part(history: History) -> Verdict | None:
    part, entries = history.facts.refused_part, history.entries
    if part is None:
        return None
    if part.culprit is Culprit.THINKING:
        if entries is not None and not any(entry.signed_thinking for entry in entries):
            return None
        why = "The provider refused the thinking that this request replays. Remove it."
        plan = history.no_cut()._replace(strip_thinking=True) if entries else None
        return history.cannot_fit(Cause.THINKING_REFUSED, why, plan)

    noun = "an image or document" if part.culprit is Culprit.MEDIA else "a message"
    why = f"The provider refused {noun} as too large"
    if entries is None:
        return _cure(history, Cause.PART_TOO_LARGE, why + ".", history.valid_cuts)
    indexes = shrinking.refused_messages(entries, part)
    if not indexes:
        return None
    why += f", at index {indexes[0]}."
    past = [cut for cut in history.valid_cuts if cut.keep_from > indexes[-1]]
    cuts = past if indexes[0] >= history_start(entries) else []
    if part.culprit is Culprit.MEDIA:
        drops = [MediaDrop(index, max(1, entries[index].images)) for index in indexes]
        return _cure(history, Cause.PART_TOO_LARGE, why, cuts, drops)
    scaled = history.measurement.scaled
    shrink = tuple(shrinking.shrink_refused(entries, i, part.limit, scaled) for i in indexes)
    return _cure(history, Cause.PART_TOO_LARGE, why, cuts, shrink=shrink)


def judge_size(history: History) -> Verdict | None:
    facts, entries = history.facts, history.entries
    images, size = facts.totals.images, facts.totals.body_bytes
    # Only the dimensions that are at their limit are cured.
    most_images = most_bytes = _UNLIMITED
    if has_too_many_bytes(facts):
        most_bytes = facts.budget.max_body_bytes or _UNLIMITED
        cause, why = Cause.BODY_TOO_LARGE, f"The body takes {size:,} bytes of {most_bytes:,}."
    if has_too_many_images(facts):
        most_images = facts.budget.max_images or _UNLIMITED
        cause, why = Cause.TOO_MANY_IMAGES, f"{images:,} images pass the limit of {most_images:,}."
    elif most_bytes == _UNLIMITED:
        return None
    firm_bytes = facts.firm.max_body_bytes or _UNLIMITED
    impossible = images > (facts.firm.max_images or _UNLIMITED) or size > firm_bytes
    if entries is None:
        cuts = [] if history.just_compacted else history.valid_cuts
        return _cure(history, cause, why, cuts) if cuts or impossible else None

    cuts = _curing_cuts(history, most_images, most_bytes, TARGET_SHARE)
    nearly = 1.0 if size > most_bytes or images > most_images else BYTES_THRESHOLD - 0.1
    cuts = cuts or _curing_cuts(history, most_images, most_bytes, nearly)[-1:]
    if history.just_compacted and facts.compaction.rounds >= MAX_ROUNDS:
        cuts = []
    if not cuts and not impossible:
        return None

    # The newest media are what the model is about to look at, so they go only if they must.
    newest = max((i for i, e in enumerate(entries) if e.images or e.media_bytes), default=0)
    older = entries[:newest]
    older_images, older_bytes = sum(e.images for e in older), sum(e.media_bytes for e in older)
    drops = shrinking.oldest_media(
        entries,
        images=max(
            min(images - int(most_images * TARGET_SHARE), older_images), images - most_images
        ),
        size_bytes=max(
            min(size - int(most_bytes * TARGET_SHARE), older_bytes),
            size - int(most_bytes * BYTES_THRESHOLD) + 1,
        ),
    )
    text_bytes = size - sum(entry.media_bytes for entry in entries)
    shrink: tuple[Shrink, ...] = ()
    if not cuts and text_bytes > most_bytes:
        excess = text_bytes - int(most_bytes * (BYTES_THRESHOLD - 0.1))
        shrink = shrinking.shrink_bytes(entries, excess, history.measurement.scaled)
    return _cure(history, cause, why, cuts, drops, shrink)


def _curing_cuts(history: History, most_images: int, most_bytes: int, share: float) -> list[Cut]:
    """The cuts that leave no more than this share of both limits."""
    assert history.entries is not None
    totals, start = history.facts.totals, history_start(history.entries)
    images = [0, *accumulate(entry.images for entry in history.entries)]
    sizes = [0, *accumulate(entry.size_bytes for entry in history.entries)]
    return [
        cut
        for cut in history.valid_cuts
        if totals.images - images[cut.keep_from] + images[start] <= most_images * share
        and totals.body_bytes - sizes[cut.keep_from] + sizes[start] <= most_bytes * share
    ]


def _cure(
    history: History,
    cause: Cause,
    why: str,
    cuts: list[Cut],
    drops: list[MediaDrop] | None = None,
    shrink: tuple[Shrink, ...] = (),
) -> Verdict:
    if not cuts:
        plan = history.no_cut()._replace(drop_media=drops) if drops else None
        remedy = "Remove the media that the plan names." if drops else "Shrink the request."
        return history.cannot_fit(cause, f"{why} No cut cures that. {remedy}", plan, shrink)
    safe = [cut for cut in cuts if not cut.last_resort]
    verdict = history.compact(cause, why, safe or cuts)
    if verdict.plan is None or history.entries is None:
        return verdict
    # Pinning a message that holds the bulk would undo the cure.
    heavy = {each.message_index for each in shrink}
    heavy |= {i for i in verdict.plan.pinned if history.entries[i].images}
    heavy |= {i for i in verdict.plan.pinned if history.entries[i].media_bytes}
    pinned = [index for index in verdict.plan.pinned if index not in heavy]
    plan = verdict.plan._replace(drop_media=drops or (), pinned=pinned)
    return replace(verdict, plan=plan, shrink=shrink)
