"""What the last compaction really did, so that the next is judged by that and not by a hope.

A summariser may write five tokens or fifty thousand. The service never sees the summary as such,
but it sees the first prompt of the new generation, and it remembers what its plan meant to keep.
The difference is what the summary took.
"""

from ctxbudget.core.priced import Totals
from ctxbudget.core.stored.state import Record, Session

# Compactions with no growth between them. The second cuts all that it can, so a third is useless.
MAX_ROUNDS = 2


class Compaction(Record, frozen=True):
    """Sizes are local estimates. The default stands for a session that has not compacted."""

    left: int = 0  # the prompt that this generation began with
    summary: int = 0  # 0 if unknown
    rounds: int = 0

    def is_fresh(self, local: int) -> bool:
        """Whether nothing has been added since."""
        return self.rounds > 0 and local <= self.left


class Previous(Record, frozen=True):
    """What a session's last decision says about compaction."""

    generation: int
    local: int
    compaction: Compaction
    # What its plan would keep of the messages; None if it had no plan.
    planned: int | None
    refused: bool


def last_compaction(
    session: Session, previous: Previous | None, generation: int, totals: Totals
) -> Compaction:
    """The compaction that began this generation.

    Both the last decision and the anchors are consulted, because either can be absent: a decision
    may be lost with the store, and a harness may never report a step.
    """
    local = totals.local
    if previous and previous.generation == generation:
        # A prompt that has been shortened since is no longer what the compaction left.
        return previous.compaction if local >= previous.compaction.left else Compaction(local)
    if previous and previous.generation < generation:
        summary = 0 if previous.planned is None else local - totals.fixed - previous.planned
        # A refusal is news, so the compaction that answers it starts the count again.
        again = previous.compaction.is_fresh(previous.local) and not previous.refused
        rounds = min(previous.compaction.rounds + 1, MAX_ROUNDS) if again else 1
        return Compaction(local, max(0, summary), rounds)
    for anchor in session.anchors:
        if anchor.key.generation == generation:
            left = anchor.compacted_to
            return Compaction(min(left, local), rounds=int(0 < left <= local))
    if not previous and session.anchors and session.anchors[0].key.generation < generation:
        return Compaction(local, rounds=1)
    return Compaction()
