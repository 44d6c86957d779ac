"""The last decision of a session, kept for Inspect and for judging the compaction that follows."""

from typing import ClassVar

from ctxbudget.core.counting.measure import Measurement
from ctxbudget.core.fitting.edits import LastFit
from ctxbudget.core.fitting.kept import Remembered
from ctxbudget.core.policy import Budget, Partition
from ctxbudget.core.priced import Breakdown
from ctxbudget.core.stored.state import AnchorKey, Record
from ctxbudget.core.verdicts.answers import Action, Cause
from ctxbudget.core.verdicts.compactions import Compaction, Previous

_REFUSALS = (Cause.PROVIDER_REFUSED, Cause.PART_TOO_LARGE, Cause.THINKING_REFUSED)


class Decision(Record, frozen=True):
    VERSION: ClassVar[int] = 2

    session_id: str
    key: AnchorKey
    policy: str
    action: Action
    cause: Cause
    measurement: Measurement
    breakdown: Breakdown
    budget: Budget
    over_budget: tuple[Partition, ...]
    explanation: str
    labels: dict[str, str]
    decided_ns: int
    compaction: Compaction
    planned: int | None = None  # as in `Previous`
    last_fit: LastFit | None = None
    remembered: Remembered | None = None
    cut_at: int = 0  # as in `Assessment`; a record of version 1 has only the compaction line

    @property
    def pressure(self) -> float:
        return self.measurement.tokens / (self.cut_at or self.budget.compact_at)

    def as_previous(self) -> Previous:
        return Previous(
            generation=self.key.generation,
            local=self.measurement.local,
            compaction=self.compaction,
            planned=self.planned,
            refused=self.cause in _REFUSALS,
        )
