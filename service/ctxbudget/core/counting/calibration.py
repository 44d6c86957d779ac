"""Learning how a provider's counts relate to local estimates: reported = hidden + ratio x local.

Theory of operation. The ratio of whole prompts would mistake a fixed hidden part, such as a
provider's own system prompt, for a slope. So the ratio is learned from growth alone: the sum of
what the provider's counts grew by, over the sum of what ours grew by, with older growth fading. The
line is then drawn through the smallest recent prompt (the origin), and where it meets zero is the
hidden part. That is negative where we overstate something fixed, such as a tool preamble.

Unlike an anchor, a calibration outlives a compaction. Each session also casts it as a vote in its
tenant's record, and new sessions start from what enough of those votes agree on.
"""

from functools import lru_cache
from statistics import median_low
from typing import NamedTuple

from msgspec.structs import replace

from ctxbudget.core.stored.state import (
    AnchorKey,
    Calibration,
    Observation,
    Sample,
    TenantModelState,
)

MIN_RATIO, MAX_RATIO = 0.2, 2.0
# The starting guess: its bounds, its worth in tokens of growth, and its assumed error.
GUESS_LOW, GUESS_HIGH = 0.8, 1.25
GUESS_WEIGHT = 500
GUESS_ERROR = 0.1
# Older growth fades past this many tokens, so that the ratio follows a change of content.
MEMORY = 30_000
# Below this size a prompt's ratio says more about fixed framing than about the tokenizer.
TELLING_SIZE = 2_000
# The most that text in a script which we only approximate has been seen to cost, per local token.
MAX_APPROXIMATED_RATIO = 4.5
TELLING_APPROXIMATED = 100
# How far growth may be from a real tokenizer's count before that tokenizer is doubted.
EXACT_TOLERANCE = 0.1
# The steps after which the misses say how noisy the ratio is.
NOISY_STEPS = 3

MAX_SAMPLES = 9
QUORUM = 3
AGREEMENT = 0.075


class LinearFit(NamedTuple):
    ratio: float
    hidden: int


def clamp(ratio: float) -> float:
    return min(MAX_RATIO, max(MIN_RATIO, ratio))


def ratio_of(calibration: Calibration) -> float:
    return clamp(calibration.grown_reported / calibration.grown_local)


def growth_ratio(calibration: Calibration) -> float:
    """The learned ratio, or 1 where it lies nearer to 1 than it has itself been to the reports.

    Such a slope is mostly noise from the last few steps' content.
    """
    ratio = ratio_of(calibration)
    is_noise = abs(ratio - 1) * calibration.grown_local < calibration.missed
    return 1.0 if calibration.steps >= NOISY_STEPS and is_noise else ratio


def with_exact_slope(calibration: Calibration) -> Calibration:
    """For text counted by the model's own tokenizer, where a learned ratio only adds noise.

    A gateway may serve another model under this one's name, so a ratio far from 1 stays.
    """
    if calibration.steps and abs(ratio_of(calibration) - 1) > EXACT_TOLERANCE:
        return calibration
    return replace(calibration, grown_reported=calibration.grown_local)


def fit_of(calibration: Calibration) -> LinearFit:
    ratio = ratio_of(calibration)
    origin = calibration.origin
    return LinearFit(ratio, max(0, round(origin.reported - origin.local * ratio)))


def overstated(calibration: Calibration) -> int:
    """The local tokens that the provider does not count: a negative hidden part."""
    origin = calibration.origin
    excess = origin.local - origin.reported / ratio_of(calibration)
    # Until growth has shown the slope, a low count may as well mean a low ratio.
    return max(0, round(excess)) if calibration.steps else 0


def replaces_origin(calibration: Calibration, point: Observation) -> bool:
    """A smaller prompt shows the hidden part better; a far lower count shows it was overstated."""
    origin = calibration.origin
    least = origin.reported + (point.local - origin.local) * ratio_of(calibration) / 2
    return point.local <= origin.local or point.reported < least


def begin(key: AnchorKey, point: Observation, agreed: LinearFit | None) -> Calibration:
    whole = point.reported / point.local
    if agreed and point.local < TELLING_SIZE:
        guess = agreed.ratio
    elif whole > MAX_RATIO:
        guess = 1.0  # no tokenizer explains that much: it is a hidden part, and shows no slope
    else:
        trust = min(1.0, point.local / TELLING_SIZE)
        guess = min(GUESS_HIGH, max(GUESS_LOW, whole)) * trust + (1 - trust)
    return Calibration(
        model=key.model,
        estimator=key.estimator,
        grown_local=GUESS_WEIGHT,
        grown_reported=GUESS_WEIGHT * guess,
        missed=GUESS_WEIGHT * GUESS_ERROR,
        origin=point,
        steps=0,
    )


def learn(
    calibration: Calibration, before: Observation, after: Observation, approximated: int = 0
) -> Calibration:
    """Adds one step's growth, of which `approximated` local tokens were in other scripts."""
    local = after.local - before.local
    if approximated >= TELLING_APPROXIMATED:
        rest = max(0, local - approximated) * min(ratio_of(calibration), GUESS_HIGH)
        seen = min((after.reported - before.reported - rest) / approximated, MAX_APPROXIMATED_RATIO)
        # It feeds the upper bound, so it rises at once and falls slowly.
        blended = max(seen, (seen + calibration.approximated_ratio) / 2, 0.0)
        calibration = replace(calibration, approximated_ratio=blended)
    # One step is clamped too, so that something hidden added in it cannot drag the ratio far.
    reported = local * clamp((after.reported - before.reported) / local)
    missed = abs(reported - local * ratio_of(calibration))
    fade = min(1.0, MEMORY / (calibration.grown_local + local))
    return replace(
        calibration,
        grown_local=(calibration.grown_local + local) * fade,
        grown_reported=(calibration.grown_reported + reported) * fade,
        missed=(calibration.missed + missed) * fade,
        steps=calibration.steps + 1,
    )


def sample_due(calibration: Calibration, point: Observation, session: bytes) -> Sample | None:
    """A session votes at its first anchor and as its steps double, which keeps the writes rare."""
    if point.reported < TELLING_SIZE or calibration.steps & (calibration.steps - 1):
        return None
    return Sample(session, calibration.estimator, *fit_of(calibration))


def with_sample(shared: TenantModelState, sample: Sample) -> TenantModelState:
    others = [other for other in shared.samples if other.session != sample.session]
    return replace(shared, samples=(sample, *others)[:MAX_SAMPLES])


@lru_cache(maxsize=1024)
def consensus(samples: tuple[Sample, ...], estimator: str) -> LinearFit | None:
    """What at least three sessions, and two thirds of those that voted, agree on."""
    votes = [sample for sample in samples if sample.estimator == estimator]
    if len(votes) < QUORUM:
        return None
    ratio = median_low(vote.ratio for vote in votes)
    agreeing = [vote for vote in votes if abs(vote.ratio - ratio) <= AGREEMENT * ratio]
    needed = max(QUORUM, -(-2 * len(votes) // 3))
    if len(agreeing) < needed:
        return None
    # The most that enough of them hide, since one tenant may run several harnesses.
    hidden = sorted((vote.hidden for vote in agreeing), reverse=True)[needed - 1]
    line = LinearFit(clamp(ratio), hidden)
    return None if line == (1.0, 0) else line
