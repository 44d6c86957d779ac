"""The accuracy figures of a set of predictions, and the margins that cover their errors."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ctxbudget.core.counting import calibration
from ctxbudget.core.stored.state import AnchorKey, Observation

Margin = tuple[float, int]  # a share of the price, and a floor

# Aimed above the promised 95%, which has to hold on other traffic too.
_COVERAGE = 0.975
_LARGE_PROMPT = 3_000
_ENOUGH_LARGE_PROMPTS = 30
_LEAST_FLOOR = 8


class Outcome(NamedTuple):
    local: float
    reported: int


def relative_error(outcomes: Sequence[Outcome]) -> float:
    total = sum(abs(outcome.reported) for outcome in outcomes)
    return sum(abs(local - reported) for local, reported in outcomes) / total if total else math.nan


def predicted_growth(run: Sequence[Outcome]) -> list[Outcome]:
    """Each step's growth times the ratio that the service would have learned by then."""
    points = [Observation(local=max(round(local), 1), reported=reported) for local, reported in run]
    learned = calibration.begin(AnchorKey("", 0, ""), points[0], None)
    outcomes = []
    for before, after in pairwise(points):
        growth = (after.local - before.local) * calibration.growth_ratio(learned)
        outcomes.append(Outcome(growth, after.reported - before.reported))
        if after.local > before.local:
            learned = calibration.learn(learned, before, after)
    return outcomes


def covers(margin: Margin, outcome: Outcome) -> bool:
    share, floor = margin
    return outcome.reported <= outcome.local * (1 + share) + floor


def fit_margin(outcomes: Sequence[Outcome], least_share: float) -> Margin:
    """The share covers the large prompts, and the floor what that leaves of the small ones."""
    large = [reported / local - 1 for local, reported in outcomes if local >= _LARGE_PROMPT]
    # A few large prompts say little about a tokenizer, so then the least share stands.
    tested = len(large) >= _ENOUGH_LARGE_PROMPTS
    share = float(np.quantile(large, _COVERAGE)) if tested else 0
    share = math.ceil(max(share, least_share) * 100 - 1e-9) / 100
    short = [
        reported - local * (1 + share) for local, reported in outcomes if local < _LARGE_PROMPT
    ]
    floor = float(np.quantile(short, _COVERAGE, method="higher")) if short else 0
    return share, max(math.ceil(floor), _LEAST_FLOOR)
