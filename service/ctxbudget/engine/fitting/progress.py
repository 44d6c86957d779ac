"""What a fitting has decided so far. Between two rounds the caller carries it, sealed.

The request itself opens it, so its caller could forge one, and an opened one is still checked.
"""

from hashlib import blake2b, sha256
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.msgpack import Decoder

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.fitting.edits import Edits, Remedies
from ctxbudget.core.fitting.job import MOST_AT_ONCE, Call, Job
from ctxbudget.core.priced import Notice
from ctxbudget.core.stored.ticket import Name
from ctxbudget.core.usage import Count
from ctxbudget.core.views.sealing import Lock, seal, unseal
from ctxbudget.core.views.trail import Standing
from ctxbudget.core.views.view import Origin


class Progress(Struct, frozen=True, array_like=True):
    session_id: Name
    generation: Annotated[int, Meta(ge=0)]
    standing: Standing = Standing()
    edits: Edits = Edits()
    remedies: Remedies = ()
    origin: Origin = Origin()  # of the summary in `edits`
    revision: int = 0  # the highest of the views that were found
    changed: bool = False  # this fitting has added to the edits
    compacted: bool = False  # and one of its additions was a cut
    # The summary that is being written, whose text it holds, and its calls that are under way.
    job: Job | None = None
    job_origin: Origin = Origin()
    calls: Annotated[tuple[Call, ...], Meta(max_length=MOST_AT_ONCE)] = ()
    preparing: bool = False  # the request has gone, and the job runs in the background
    # Why this fitting asks for no more summaries, if it does not.
    no_summaries: Notice | None = None
    quiet_messages: Count = 0  # for how long its summary has been put off
    notices: Annotated[tuple[Notice, ...], Meta(max_length=8)] = ()


_DECODER = Decoder(Progress)
_PURPOSE = b"continuation"


def request_lock(scope: object, body: bytes) -> Lock:
    # Most processors have instructions for SHA-256, which makes it the faster on a large body.
    material = ascii(scope).encode() + b"\0" + sha256(body).digest()
    return Lock.of(blake2b(material, digest_size=48).digest())


def as_continuation(progress: Progress, lock: Lock) -> bytes:
    return seal(progress, [lock], _PURPOSE)


def open_continuation(continuation: bytes, lock: Lock, *, messages: int, answers: int) -> Progress:
    """Raises InvalidInputError unless it is sound and was issued for this very request."""
    opened = unseal(continuation, {lock.address: lock.key}, _PURPOSE, _DECODER)
    if opened is None or not _is_sound(opened[0], messages):
        cause = (
            "garbled, or issued for another session, generation or prompt; call Fit without a "
            "continuation to start again"
        )
        raise InvalidInputError("continuation", cause)
    progress = opened[0]
    if answers != len(progress.calls):
        cause = f"needs an answer for each of its {len(progress.calls)} summary calls"
        raise InvalidInputError("continuation", cause)
    return progress


def _is_sound(progress: Progress, messages: int) -> bool:
    job, replacement = progress.job, progress.edits.replacement
    if job is None or not progress.calls or job.keep_from > messages:
        return False
    runs = sorted((call.first, call.end) for call in progress.calls)
    bounds = [*(bound for run in runs for bound in run), len(job.parts)]
    indexes = (*progress.edits.messages, *progress.origin.left_out, *progress.job_origin.left_out)
    return (
        job.is_within(job.keep_from)
        and progress.generation >= progress.compacted
        and bounds == sorted(bounds)
        and all(first < end for first, end in runs)
        and all(-1 <= index < messages for index in (*indexes, *progress.standing.volatile))
        and (
            replacement is None or replacement.is_within(min(replacement.keep_from, job.keep_from))
        )
    )
