"""The last decision of a session, kept for Inspect and for judging the compaction that follows."""

from ctxbudget.core.counting.measure import Measurement
from ctxbudget.core.fitting.edits import LastFit
from ctxbudget.core.policy import Budget, Partition
from ctxbudget.core.priced import Breakdown
from ctxbudget.core.stored.state import AnchorKey, Record
from ctxbudget.core.verdicts.answers import Action, Cause
from ctxbudget.core.verdicts.compactions import Compaction, Previous


class Decision(Record, frozen=True):
    session_id: str
    key: AnchorKey
    policy: str
    action: Action
    released_cause: Cause  # see `as_released`
    measurement: Measurement
    breakdown: Breakdown
    budget: Budget
    over_budget: tuple[Partition, ...]
    explanation: str
    labels: dict[str, str]
    decided_ns: int
    compacted_to: int
    # The first release's decisions end here.
    last_fit: LastFit | None = None
    cause_number: int = 0  # a plain number, so that a later release may add causes
    compaction: Compaction | None = None
    planned: int | None = None  # as in `Previous`

    @property
    def cause(self) -> int:
        return self.cause_number or self.released_cause

    @property
    def pressure(self) -> float:
        return self.measurement.tokens / self.budget.compact_at

    def as_previous(self) -> Previous:
        released = Compaction(self.compacted_to, rounds=int(self.compacted_to > 0))
        return Previous(
            generation=self.key.generation,
            local=self.measurement.local,
            compaction=self.compaction or released,
            planned=self.planned,
            refused=self.released_cause is Cause.PROVIDER_REFUSED,
        )


def as_released(cause: Cause) -> Cause:
    """The nearest cause that the first release can read."""
    if cause in (Cause.BODY_TOO_LARGE, Cause.TOO_MANY_IMAGES):
        return Cause.HARD_LIMIT_EXCEEDED
    return cause if cause <= Cause.TAIL_TOO_LARGE else Cause.PROVIDER_REFUSED
