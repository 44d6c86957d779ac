"""The active estimate: a local price, corrected by the best that is known of the provider.

Theory of operation. Every count is a point on a straight line: `start_tokens + (local -
start_local) x ratio`. The sources differ only in where that line starts, the nearer the better:

| Known                                  | The line starts at          | Source     |
|----------------------------------------|-----------------------------|------------|
| a count of this history, no longer     | that anchor                 | ANCHORED   |
| a count of this history, since pruned  | that anchor, going back     | CALIBRATED |
| counts of earlier generations          | the session's hidden part   | CALIBRATED |
| what the tenant's sessions agree on    | their hidden part           | CALIBRATED |
| nothing                                | zero, with a ratio of 1     | ESTIMATED  |

The upper bound adds an allowance for the distance from that start. Two things that are no anchors
can still raise the result: a count in a refusal, and a doubted report that new content explains.

Invariants: the breakdown adds up to `tokens`; `tokens <= upper_bound`; both saturate; and a prompt
with any content never measures 0.
"""

from math import ceil

from msgspec import Struct

from ctxbudget.core.counting import preambles
from ctxbudget.core.counting.calibration import (
    GUESS_WEIGHT,
    LinearFit,
    clamp,
    consensus,
    fit_of,
    growth_ratio,
    overstated,
    with_exact_slope,
)
from ctxbudget.core.policy import Policy, share
from ctxbudget.core.priced import Breakdown, Totals
from ctxbudget.core.stored.state import (
    Anchor,
    AnchorKey,
    Calibration,
    Refusal,
    Rejection,
    Session,
    Source,
    Suspect,
    TenantModelState,
)
from ctxbudget.core.usage import MAX_TOKENS

# The allowance for a change since the anchor: a multiple of the session's usual error on growth,
# plus a part for small steps, where a few odd tokens weigh more than any rate covers.
ERROR_MULTIPLE = 2.0
SMALL_STEP_RATE = 0.3
SMALL_STEP_CAP = 120
STEP_SLACK = 16
# Some providers' counts grow by a few hundred tokens that no message shows. Covering that costs a
# long prompt little, so any change is allowed this share of the prompt, up to the cap.
UNSHOWN_SHARE, UNSHOWN_CAP = 0.0125, 400
# A prompt that shrank may also have gained content, which the net change does not show.
SHRINK_RATE = 0.02
# Text that we only approximate may cost this much more than it did the last time.
APPROXIMATED_SLACK = 1.15


class Measurement(Struct, frozen=True, array_like=True):
    """Stored inside the last decision: add fields only at the end, with defaults.

    `tokens` is `start_tokens + (local - start_local) x ratio`, rounded down.
    """

    tokens: int
    upper_bound: int
    local: int
    source: Source
    rejection: Rejection
    ratio: float
    start_tokens: int
    start_local: int
    # The part of `tokens` that no content explains, and that no cut removes.
    hidden: int
    # Only other sessions vouch for the correction.
    borrowed: bool

    def scaled(self, local: int) -> int:
        """A part of the prompt, in the provider's tokens."""
        return min(local, self.local) * (self.tokens - self.hidden) // (self.local or 1)

    def at_rate(self, local: int) -> int:
        """Other content, which may be larger than the prompt, at the prompt's rate."""
        return local * (self.tokens - self.hidden) // (self.local or 1)

    def as_local(self, tokens: int) -> int:
        """The reverse of `at_rate`."""
        return tokens * self.local // max(1, self.tokens - self.hidden)

    def breakdown(self, local: Breakdown) -> Breakdown:
        if self.tokens == sum(local):
            return local
        visible, whole = self.tokens - self.hidden, sum(local) or 1
        parts = [part * visible // whole for part in local]
        parts[parts.index(max(parts))] += visible - sum(parts)
        parts[0] += self.hidden
        return Breakdown(*parts)

    def formula(self) -> str:
        if self.source is Source.ESTIMATED:
            return f"local estimate = {self.tokens:,}"
        local = (
            f"({self.local:,} - {self.start_local:,})" if self.start_local else f"{self.local:,}"
        )
        return f"{self.start_tokens:,} + {local} x {self.ratio:.4g} = {self.tokens:,}"


def find_anchor(session: Session, key: AnchorKey, local: int) -> tuple[Anchor | None, Rejection]:
    """The comparable anchor, if there is one, and why it cannot be used as it is."""
    anchor = session.anchor(key.model, key.generation)
    if anchor is None:
        if not session.anchors:
            return None, Rejection.NO_ANCHOR
        if any(other.key.model == key.model for other in session.anchors):
            return None, Rejection.GENERATION_CHANGED
        return None, Rejection.MODEL_CHANGED
    if anchor.key.estimator != key.estimator:
        return None, Rejection.ESTIMATOR_CHANGED
    if local < anchor.point.local:
        return anchor, Rejection.ESTIMATE_SHRANK
    return anchor, Rejection.NONE


def measure(
    policy: Policy,
    key: AnchorKey,
    totals: Totals,
    session: Session,
    shared: TenantModelState,
    refusal: Refusal | None,
    host: str = "",
) -> Measurement:
    """The count of a prompt with these totals. `refusal` is the standing one under `key`."""
    local = min(totals.local, MAX_TOKENS)
    rate = totals.margin / local if local else 0.0
    anchor, rejection = find_anchor(session, key, local)
    calibration = session.calibration(key)
    if calibration and totals.real_tokenizer:
        calibration = with_exact_slope(calibration)
    ratio = _ratio(policy, anchor, calibration)
    source, borrowed, unseen = Source.CALIBRATED, False, totals.unseen
    approximated = totals.approximated

    if anchor and not rejection:
        source = Source.ANCHORED
        start_local, start_tokens = anchor.point
        allowance = _change_allowance(local - start_local, ratio, rate, calibration)
        if allowance:
            allowance = max(allowance, min(UNSHOWN_SHARE * start_tokens, UNSHOWN_CAP))
        unseen = max(0, unseen - anchor.unseen)
        approximated = max(0, approximated - anchor.approximated)
    elif anchor and policy.calibration:
        start_local, start_tokens = anchor.point
        allowance = _change_allowance(start_local - local, ratio, rate, calibration)
        allowance += SHRINK_RATE * local * ratio
        approximated = max(0, approximated - anchor.approximated)
        if start_tokens < start_local * ratio:
            # Going back along the ratio would pass zero before the prompt was empty.
            ratio, start_local, start_tokens = clamp(start_tokens / start_local), 0, 0
            allowance += rate * local
    else:
        line, start_local = None, 0
        if policy.calibration and calibration:
            # Only the fixed part is the same from one generation to the next.
            line, start_local = fit_of(calibration), min(overstated(calibration), totals.fixed)
        elif policy.calibration:
            line, start_local = _borrowed_line(shared, host, key.estimator, totals)
            borrowed = line is not None
        source = Source.CALIBRATED if line else Source.ESTIMATED
        ratio, start_tokens = line or (1.0, 0)
        # A ratio below 1 was learned on other content, so the bound does not rest on it.
        allowance = totals.margin * max(1.0, ratio) + local * max(0.0, 1 - ratio)
        allowance += start_local if borrowed else 0

    if calibration and policy.calibration:
        dearer = calibration.approximated_ratio * APPROXIMATED_SLACK - ratio
        allowance += max(0.0, dearer) * approximated
    tokens = start_tokens + _times(local - start_local, ratio)
    if refusal and refusal.input_tokens:
        # A refusal's count may be only a lower bound, so it raises the estimate and is no anchor.
        stated = min(refusal.input_tokens, refusal.input_tokens * local // max(1, refusal.local))
        raised = stated + _times(max(0, local - refusal.local), ratio)
        if raised > tokens:
            source, borrowed, tokens = Source.CALIBRATED, False, raised
            start_local, start_tokens = min(local, refusal.local), stated
            allowance = max(allowance, SHRINK_RATE * tokens)

    tokens = min(max(tokens, min(local, 1)), MAX_TOKENS)
    if (suspect := session.suspect) and suspect.explained and suspect.key == key:
        allowance = max(allowance, _if_suspect_is_right(suspect, anchor, local, ratio) - tokens)
    upper_bound = min(tokens + ceil(allowance) + unseen, MAX_TOKENS)
    hidden = 0
    if policy.calibration and calibration and source is not Source.ESTIMATED:
        hidden = fit_of(calibration).hidden
    elif borrowed:
        hidden = start_tokens
    hidden = max(0, min(hidden, tokens - _times(local, ratio)))
    return Measurement(
        tokens=tokens,
        upper_bound=upper_bound,
        local=local,
        source=source,
        rejection=rejection,
        ratio=ratio,
        start_tokens=start_tokens,
        start_local=start_local,
        hidden=hidden,
        borrowed=borrowed,
    )


def _borrowed_line(
    shared: TenantModelState, host: str, estimator: str, totals: Totals
) -> tuple[LinearFit | None, int]:
    """The line that other sessions vouch for, and the local tokens that the host does not count."""
    if line := consensus(shared.samples, estimator):
        return line, 0
    offset = preambles.offset_of(
        shared, host, estimator, has_tools=totals.breakdown.tool_schemas > 0
    )
    if not offset:
        return None, 0
    return LinearFit(1.0, max(0, offset)), min(max(0, -offset), totals.fixed)


def _if_suspect_is_right(
    suspect: Suspect, anchor: Anchor | None, local: int, ratio: float
) -> float:
    """The most that the prompt takes if the doubted count was true, and the new content goes on."""
    at, reported = suspect.point
    start_local, start_tokens = anchor.point if anchor and anchor.point.local < at else (0, 0)
    slope = (reported - start_tokens) / (at - start_local) * APPROXIMATED_SLACK
    return reported + (local - at) * (max(slope, ratio) if local > at else ratio) + STEP_SLACK


def _times(local: int, ratio: float) -> int:
    return share(local, ratio) if local >= 0 else -ceil(-local * ratio - 1e-6)


def _ratio(policy: Policy, anchor: Anchor | None, calibration: Calibration | None) -> float:
    if policy.ratio == "learned" and calibration:
        return growth_ratio(calibration)
    if policy.ratio == "anchor" and anchor:
        return clamp(anchor.point.reported / anchor.point.local)
    return 1.0


def _change_allowance(
    change: int, ratio: float, cold_rate: float, calibration: Calibration | None
) -> float:
    if not change:
        return 0.0
    rate = cold_rate * ratio
    if calibration and calibration.steps:
        rate = max(rate, ERROR_MULTIPLE * calibration.missed / calibration.grown_local)
    if calibration and ratio < 1:
        rate += (1 - ratio) * GUESS_WEIGHT / calibration.grown_local
    return rate * change + min(SMALL_STEP_RATE * change, SMALL_STEP_CAP) + STEP_SLACK
