"""How deep a cut goes, and what outlives it. Decide's plan and Fit's cut are both drawn here.

Every cut breaks the provider's prompt cache, so one that is made goes far enough for many steps to
follow it. The *room* lies between the fixed part of the prompt and the compaction line. A cut keeps
the policy's recent history, and goes deeper where that would leave over 60% of the room filled.
"""

from collections.abc import Sequence
from itertools import accumulate

from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.verdicts.answers import VerdictInput
from ctxbudget.core.verdicts.pins import Pins, Speech

TARGET_SHARE = 0.6
# Of the room, what the pinned messages may take together.
PINNED_SHARE = 0.4
# The request under way may take more than that, if with the summary it leaves this share of what
# can be sent. Cuts then come more often, but the model has all that it was asked to work on.
LEFT_TO_WORK = 0.25
# A compaction costs a model call and the prompt cache, so it must free this much of the window.
WORTHWHILE = 0.05


class Planner:
    """Sizes are in the provider's tokens.

    `facts` are of the prompt as it would be sent now. `entries` may reach back before that, to
    history which an earlier cut has already replaced. `stand_in` is the size of what takes the
    place of the messages that are cut. `next_cut_at` is the size that the prompt may grow to.
    """

    def __init__(
        self,
        facts: VerdictInput,
        entries: Sequence[PricedMessage],
        *,
        speech: Speech,
        stand_in: int,
        line: int,
        next_cut_at: int = 0,
        shortens_pins: bool = True,
    ) -> None:
        measurement = facts.measurement
        self._scaled, self._stand_in = measurement.at_rate, stand_in
        self._sums = [0, *accumulate(entry.tokens for entry in entries)]
        self.fixed = measurement.hidden + measurement.scaled(facts.totals.fixed)
        room = max(0, line - self.fixed)
        self.target = self.fixed + int(room * TARGET_SHARE)
        self.worthwhile = int(facts.budget.usable * WORTHWHILE)
        allowance = int(room * PINNED_SHARE)
        if not shortens_pins:
            speech = Speech({i: size for i, size in speech.tokens.items() if size <= allowance})
        longest_request = int((next_cut_at - self.fixed) * (1 - LEFT_TO_WORK)) - stand_in
        self._pins = Pins(entries, speech, self._scaled, allowance, longest_request)

    def kept(self, keep_from: int) -> int:
        return self._scaled(self._sums[-1] - self._sums[keep_from])

    def left_by(self, keep_from: int) -> int:
        """The most that the prompt takes after this cut, with the pins' full allowance."""
        return self._left_without_pins(keep_from) + self._pins.tokens_before(keep_from)

    def choose(self, cuts: Sequence[int], retain: int, more: int = 0) -> int:
        """Of these cuts, shallowest first, the one to make. It leaves room for `more` tokens."""
        candidates, most = self.retaining(cuts, retain), self.target - more
        return next((cut for cut in candidates if self.left_by(cut) <= most), cuts[-1])

    def beside_the_words(self, retain: int) -> int:
        """What the user's earlier words leave of `retain`. They are history that is kept too."""
        return max(retain // 2, retain - self._pins.tokens_between())

    def retaining(self, cuts: Sequence[int], retain: int) -> Sequence[int]:
        """The deepest cut that keeps `retain` tokens, and those deeper still."""
        keeping = sum(self.kept(cut) >= retain for cut in cuts)
        return cuts[max(0, keeping - 1) :]

    def pinned(self, keep_from: int, ceiling: int) -> dict[int, int | None]:
        """As `Pins.before`. The pins give way where they would take the prompt past `ceiling`."""
        spare = max(ceiling - self._left_without_pins(keep_from), self.worthwhile // 5)
        return self._pins.before(keep_from, min(self._pins.allowance, spare))

    def _left_without_pins(self, keep_from: int) -> int:
        return self.fixed + self.kept(keep_from) + self._stand_in
