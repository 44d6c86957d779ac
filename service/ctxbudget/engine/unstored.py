"""What reports have taught while the store could not take them.

Theory of operation. An overflow must be cured even then, so a report that cannot be stored is
applied to a copy of its session in this replica's memory, and later calls see that copy. The next
call may well reach another replica, so the refusals among those reports also go to the caller, as
a lesson that it sends with each call. Applying a report twice changes nothing, so any replica can
lay a lesson over whatever it knows of the session.

None of this is ever written to the store. The reports themselves are, once it is back.
"""

from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.msgpack import Decoder
from msgspec.structs import replace

from ctxbudget.core import learning
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.learning import Outcome, Submission
from ctxbudget.core.stored.envelope import LaterFormatError, UnreadableError, unwrap, wrap
from ctxbudget.core.stored.state import Record, Session, TenantModelState

MAX_SESSIONS = 10_000
# More than the refusals of one step, which has at most five sends.
MAX_REFUSALS = 8
MAX_LESSON_BYTES = 2**16


class _Lesson(Record, frozen=True):
    refusals: tuple[Submission, ...]


_LESSON = Decoder(_Lesson)


def open_lesson(lesson: bytes, session_digest: bytes) -> tuple[Submission, ...]:
    """Its refusals of this session. It is untrusted, but says no more than a report could."""
    if not lesson:
        return ()
    try:
        refusals = unwrap(lesson[:MAX_LESSON_BYTES], _LESSON).refusals
    except LaterFormatError:
        return ()
    except UnreadableError:
        cause = "garbled; send the bytes that RecordUsage returned, unchanged"
        raise InvalidInputError("lesson", cause) from None
    return tuple(each for each in refusals[-MAX_REFUSALS:] if each.ticket.session == session_digest)


class LastRead(NamedTuple):
    """A session as the store last gave it, with the record of the model that is being called."""

    digest: bytes
    session: Session
    deleted_ns: int
    model: str
    shared: TenantModelState


class _Copy(NamedTuple):
    made_from: tuple[Session, int]  # the stored session, and the time of its last deletion
    session: Session
    refusals: tuple[Submission, ...]  # those that it holds and the store does not


class UnstoredReports:
    def __init__(self) -> None:
        self._copies: OrderedDict[bytes, _Copy] = OrderedDict()

    def session(self, read: LastRead, carried: tuple[Submission, ...]) -> Session:
        """The session, with what this replica and the caller's lesson know beyond it."""
        copy = self._copies.get(read.digest)
        if copy is None:
            return _after(read, read.session, carried)
        if copy.made_from == (read.session, read.deleted_ns):
            return _after(read, copy.session, carried)
        if not copy.refusals:
            del self._copies[read.digest]
        return _after(read, read.session, (*copy.refusals, *carried))

    def learn(
        self, read: LastRead, carried: tuple[Submission, ...], submission: Submission
    ) -> tuple[Outcome, bytes]:
        """Apply a report that was not stored. Gives its outcome and the caller's next lesson."""
        before = self.session(read, carried)
        outcome = learning.apply(before, read.shared, submission)
        taught: tuple[Submission, ...] = ()
        changed = outcome.decide_again or outcome.session.hosts != before.hosts
        if outcome.report.failure and changed and not outcome.repeated:
            taught = (replace(submission, continuation=None),)

        old = self._copies.pop(read.digest, None)
        refusals = _latest((*(old.refusals if old else ()), *taught))
        made_from = (read.session, read.deleted_ns)
        self._copies[read.digest] = _Copy(made_from, outcome.session, refusals)
        if len(self._copies) > MAX_SESSIONS:
            self._copies.popitem(last=False)
        lesson = _latest((*carried, *refusals))
        return outcome, wrap(_Lesson(lesson)) if lesson else b""

    def note_stored(self, submission: Submission) -> None:
        digest = submission.ticket.session
        if copy := self._copies.get(digest):
            left = tuple(each for each in copy.refusals if each.now_ns != submission.now_ns)
            self._copies[digest] = copy._replace(refusals=left)

    def forget(self, session_digest: bytes) -> None:
        self._copies.pop(session_digest, None)


def _after(read: LastRead, session: Session, reports: Iterable[Submission]) -> Session:
    for report in reports:
        if report.ticket.issued_ns >= read.deleted_ns:
            shared = read.shared if report.ticket.model == read.model else TenantModelState()
            session = learning.apply(session, shared, report).session
    # Versions sort tickets across replicas, so only those that the store has given may be used.
    if session.version != read.session.version:
        return replace(session, version=read.session.version)
    return session


def _latest(refusals: Iterable[Submission]) -> tuple[Submission, ...]:
    by_time = {each.now_ns: each for each in refusals}
    return tuple(by_time[time] for time in sorted(by_time)[-MAX_REFUSALS:])
