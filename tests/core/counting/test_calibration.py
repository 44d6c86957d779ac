from itertools import pairwise

import pytest

from ctxbudget.core.counting import calibration
from ctxbudget.core.stored.state import AnchorKey, Observation, Sample


def fitted(points):
    points = [Observation(*point) for point in points]
    learned = calibration.begin(AnchorKey("model", 0, "estimator"), points[0], None)
    for before, after in pairwise(points):
        learned = calibration.learn(learned, before, after)
    return calibration.fit_of(learned)


@pytest.mark.parametrize(
    ("points", "ratio", "hidden"),
    [
        ([(10_000, 11_000)], 1.1, 0),
        ([(10_000, 18_000)], 1.25, 5_500),
        ([(10_000, 50_000)], 1.0, 40_000),
        ([(20, 30)], 1.0, 10),
        ([(n, 3_000 + n * 3 // 2) for n in range(2_000, 90_000, 4_000)], 1.5, 3_000),
        ([(n, 5 * n) for n in range(1_000, 90_000, 4_000)], 2.0, 3_000),
        ([(10_000, 10_000), (40_000, 40_000), (40_100, 60_100)], 1.0, 0),
    ],
    ids=[
        "a first count sets the slope",
        "within bounds",
        "a large hidden part shows no slope",
        "nor does a tiny prompt",
        "growth parts slope from hidden",
        "the slope is capped",
        "one jump hardly moves it",
    ],
)
def test_the_line_through_the_counts(points, ratio, hidden):
    line = fitted(points)
    assert line.ratio == pytest.approx(ratio, abs=0.01)
    assert line.hidden == pytest.approx(hidden, abs=25)


@pytest.mark.parametrize(
    ("votes", "agreed"),
    [
        ([(1.2, 0)] * 2, None),
        ([(1.2, 0)] * 3, (1.2, 0)),
        ([(0.8, 0), (1.2, 0), (1.6, 0)], None),
        ([(1.2, 0)] * 4 + [(2.0, 0)], (1.2, 0)),
        ([(1.2, 0)] * 3 + [(2.0, 0)] * 2, None),
        ([(1.0, 900), (1.0, 400), (1.0, 5_000)], (1.0, 400)),
        ([(1.0, 0)] * 3, None),
    ],
)
def test_what_a_tenants_sessions_agree_on(votes, agreed):
    samples = tuple(Sample(bytes([n]), "estimator", *vote) for n, vote in enumerate(votes))
    assert calibration.consensus(samples, "estimator") == agreed
    assert calibration.consensus(samples, "another") is None
