import pytest

from ctxbudget.core.policy import BUILT_IN
from ctxbudget.core.stored.state import Source
from tests.core.pure_session import PureSession

ESTIMATED, CALIBRATED, ANCHORED = Source


@pytest.mark.parametrize(
    ("policy", "steps", "local", "generation", "tokens", "source"),
    [
        ("default", [], 5_000, 0, 5_000, ESTIMATED),
        ("default", [(8_000, 10_000)], 8_000, 0, 10_000, ANCHORED),
        ("default", [(8_000, 10_000)], 8_800, 0, 11_000, ANCHORED),
        ("default", [(8_000, 10_000)], 7_200, 0, 9_000, CALIBRATED),
        ("default", [(8_000, 10_000)], 4_000, 1, 5_000, CALIBRATED),
        ("default", [(1_000, 21_000), (2_000, 22_000)], 500, 1, 20_500, CALIBRATED),
        ("default", [(10_000, 7_000)], 100, 0, 70, CALIBRATED),
        ("rind", [(8_000, 12_000)], 9_000, 0, 13_500, ANCHORED),
        ("rind", [(8_000, 12_000)], 4_000, 1, 4_000, ESTIMATED),
        ("dsh", [(8_000, 12_000)], 9_000, 0, 13_000, ANCHORED),
    ],
)
def test_the_count_starts_from_the_nearest_thing_known(
    policy, steps, local, generation, tokens, source
):
    session = PureSession(BUILT_IN[policy])
    session.play(steps)
    assessment = session.assess(local, generation)
    measured = assessment.measurement
    assert (measured.tokens, measured.source) == (tokens, source)
    assert sum(assessment.breakdown) == tokens <= measured.upper_bound


def test_the_bound_is_the_anchor_itself_and_widens_with_the_change():
    session = PureSession()
    session.play([(50_000, 50_000)])
    margins = [session.assess(n).measurement.upper_bound - n for n in (50_000, 51_000, 70_000)]
    assert margins[0] == 0 < margins[1] < margins[2] < 2_500


@pytest.mark.parametrize(("fixed", "tokens"), [(1_000, 500), (200, 800), (0, 1_000)])
def test_an_overstatement_is_taken_off_the_fixed_part_alone(fixed, tokens):
    session = PureSession()
    session.play([(local, local - 500) for local in range(1_000, 40_000, 3_000)])
    assert session.assess(1_000, 1, fixed).measurement.tokens == pytest.approx(tokens, abs=15)


def test_text_that_proved_dear_stays_inside_the_bound_after_a_compaction():
    session = PureSession()
    session.play([(local, local) for local in (10_000, 20_000, 30_000)])
    session.report(session.assess(32_000, approximated=2_000), 36_000)
    assert session.assess(36_000, approximated=6_000).measurement.upper_bound >= 48_000
    assert session.assess(7_000, 1, approximated=6_000).measurement.upper_bound >= 19_000
    assert session.assess(7_000, 1).measurement.upper_bound < 9_000


@pytest.mark.parametrize(("slope", "ratio"), [(1.04, 1.0), (1.3, 1.3)])
def test_a_real_tokenizer_keeps_the_ratio_at_one_unless_the_counts_belie_it(slope, ratio):
    session, sizes = PureSession(), range(10_000, 90_000, 10_000)
    session.play([(local, round(local * slope)) for local in sizes], real_tokenizer=True)
    measured = session.assess(90_000, real_tokenizer=True).measurement
    assert measured.ratio == pytest.approx(ratio, abs=0.005)


def test_a_small_step_of_a_long_prompt_is_allowed_what_no_message_shows():
    session = PureSession()
    session.play([(50_000, 50_000)])
    assert session.assess(50_020).measurement.upper_bound == 50_420
