from itertools import accumulate, permutations

import pytest

from ctxbudget.core.limits.ranges import LIFETIME_NS
from ctxbudget.core.stored.state import Rejection
from ctxbudget.core.usage import Failure, FailureKind, Report, TokenUsage
from tests.core.pure_session import PureSession

NONE, IMPLAUSIBLE = Rejection.NONE, Rejection.IMPLAUSIBLE
START = (20_000, 20_000)
NO_NUMBERS = Report(failure=Failure(FailureKind.CONTEXT_OVERFLOW))
STATED = Report(failure=Failure(FailureKind.CONTEXT_OVERFLOW, limit=100_000))


@pytest.mark.parametrize(
    ("steps", "rejection"),
    [
        ([(1_000, 30_000)], NONE),
        ([START, (21_000, 21_400)], NONE),
        ([START, (21_000, 60_000)], IMPLAUSIBLE),
        ([START, (21_000, 60_000), (21_000, 60_000)], IMPLAUSIBLE),
        ([START, (21_000, 60_000), (22_000, 61_000)], NONE),
        ([START, (21_000, 41_000), (22_000, 63_000)], IMPLAUSIBLE),
        ([START, (21_000, 20_010)], IMPLAUSIBLE),
        ([(4_000, 4_000), (4_100, 2_050)], IMPLAUSIBLE),
        ([START, (20_500, 500), (29_500, 9_000)], IMPLAUSIBLE),
        ([START, (21_000, Report())], Rejection.USAGE_MISSING),
        ([(2_000, Report(TokenUsage(9_000), cumulative=True))], Rejection.CUMULATIVE_USAGE),
        ([START, (21_000, Report(TokenUsage(5_000), context_edited=True))], NONE),
    ],
    ids=[
        "a first count may hide much",
        "near the prediction",
        "far above",
        "a retry confirms nothing",
        "a jump that moves with the prompt",
        "a running total",
        "stalled",
        "halved in a small window",
        "the uncached part alone",
        "no usage",
        "several calls",
        "the provider dropped history",
    ],
)
def test_which_reports_anchor(steps, rejection):
    session = PureSession()
    session.play(steps[:-1])
    before = session.session
    assert session.play(steps[-1:]).rejection is rejection
    assert (before.anchors == session.session.anchors) == (rejection is not NONE)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_latest_ticket_wins_in_any_order(order):
    session = PureSession()
    assessments = [session.assess(10_000 + 1_000 * step) for step in range(3)]
    for step in order:
        session.report(assessments[step], 11_000 + 1_100 * step)
    assert [anchor.point for anchor in session.session.anchors] == [(12_000, 13_200)]


@pytest.mark.parametrize("report", [30_000, NO_NUMBERS, STATED])
def test_a_repeat_changes_nothing_and_gets_the_same_answer(report):
    session = PureSession()
    assessment = session.assess(30_000)
    first, shared = session.report(assessment, report), session.shared
    again = session.report(assessment, report)
    assert again.repeated and (again.session, session.shared) == (first.session, shared)
    assert (again.rejection, again.decide_again) == (first.rejection, first.decide_again)


@pytest.mark.parametrize(
    ("steps", "window"),
    [
        ([(150_000, STATED)], 100_000),
        ([(150_000, STATED), *[START] * 50], 100_000),
        ([(150_000, STATED), (120_000, 120_000)], 200_000),
        ([(150_000, STATED), (120_000, Report())], 100_000),
        ([(150_000, NO_NUMBERS)], 135_000),
        ([(150_000, NO_NUMBERS), (100_000, NO_NUMBERS)], 81_000),
        ([(165_000, 165_000), (170_000, NO_NUMBERS)], 165_000),
        ([START, (150_000, NO_NUMBERS)], 200_000),
        ([(180_000, 180_000), (170_000, NO_NUMBERS)], 200_000),
        ([(150_000, NO_NUMBERS), *[START] * 7], 135_000),
        ([(150_000, NO_NUMBERS), *[START] * 8], 200_000),
        ([(150_000, NO_NUMBERS), *[START] * 8] * 2, 135_000),
        ([(150_000, STATED), *[(90_000, NO_NUMBERS)], *[START] * 8], 100_000),
        ([(30_000, NO_NUMBERS), (30_000, 30_000), (40_000, NO_NUMBERS)], 200_000),
    ],
    ids=[
        "stated",
        "a stated limit does not heal",
        "a larger prompt disproves it",
        "an estimate does not",
        "guessed",
        "a second refusal guesses lower",
        "never below what was accepted",
        "a retry once the host has answered",
        "a retry below what was accepted",
        "a guess holds for a while",
        "and is lifted",
        "later the second time",
        "back to the stated limit",
        "a success ends the strikes",
    ],
)
def test_the_window_follows_the_evidence(steps, window):
    session = PureSession()
    session.play(steps)
    assert session.assess(100).budget.context_window == window


def test_truncation_is_noticed_across_a_compaction():
    session = PureSession()
    for generation in range(2):
        for local, reported in (
            (9_000, 9_000),
            (16_000, 16_000),
            (16_500 + generation * 90, 8_194),
        ):
            session.report(session.assess(local, generation), reported)
    assert session.assess(100, 2).budget.hard_limit == 16_000


def test_equal_steps_are_no_truncation_on_a_host_that_counts_only_the_step():
    session = PureSession()
    session.play([(5_000, 5_000), (5_500, 500), *((n, 3_000) for n in range(6_500, 12_000, 1_000))])
    assert session.assess(100).budget.hard_limit == 200_000


def test_counts_of_each_step_alone_still_teach_the_ratio():
    session = PureSession()
    steps = [(local, 1_200 + local % 7) for local in range(6_000, 30_000, 1_000)]
    session.play([(5_000, 5_000), *steps])
    assert session.assess(30_000).measurement.tokens == pytest.approx(35_000, rel=0.01)


def test_a_count_that_was_once_too_high_does_not_make_the_cache_count_twice():
    session = PureSession()
    session.play([(50_000, 100_000)])
    for local in (51_000, 52_000, 53_000):
        session.report(session.assess(local), Report(TokenUsage(1_000, local - 1_000)))
    assert session.assess(53_000).measurement.tokens == 53_000


def test_a_limit_lapses_after_a_day():
    session = PureSession()
    session.play([(150_000, STATED)])
    session.now_ns += LIFETIME_NS
    assert session.assess(100).budget.context_window == 200_000


def test_a_count_near_the_steps_size_anchors_where_the_steps_own_price_is_unsure():
    session = PureSession()
    session.play([(400, 900)])
    assert session.report(session.assess(3_900, unseen=2_000), 3_500).rejection is NONE


@pytest.mark.parametrize(("first", "step"), [(1_500, 1_500), (300, 400), (5_000, 2_000)])
def test_a_running_total_is_not_believed_when_the_conversation_starts_small(first, step):
    session, sizes = PureSession(), range(first, first + 14 * step, step)
    session.play(list(zip(sizes, accumulate(sizes), strict=True)))
    assert session.assess(sizes[-1]).measurement.tokens == sizes[-1]


def test_a_late_count_of_one_step_is_not_confirmed_by_the_next_steps():
    session = PureSession()
    session.play([START, (21_000, 1_000)])
    late, large = session.assess(21_500), session.assess(27_500)
    session.report(large, 6_000)
    assert session.report(late, 500).rejection is IMPLAUSIBLE
