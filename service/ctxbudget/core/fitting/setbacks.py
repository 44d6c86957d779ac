"""What follows when summary calls give no summary.

| The call                               | Then                                                   |
|----------------------------------------|--------------------------------------------------------|
| was too large                          | its parts are asked for in smaller calls               |
| was refused for its form               | the next form is tried, until none is left             |
| gave an answer that is no summary      | a plainer shape is tried; three rounds in all          |
| ran out of output before saying enough | it gets more output; three rounds in all               |
| met a server error or a timeout        | a plainer shape is tried once, and then the job waits  |
| met a rate limit, or a refused key     | the job waits, at once unless it has been making way   |

Before a job waits for a key, the agent's own model is tried in place of another. So is the agent's
own output limit, where the balance is too low for ours.

A job that waits costs no history. One that is given up leads to a provisional cut.
"""

from collections.abc import Sequence
from enum import Enum, StrEnum, auto

from msgspec.structs import replace

from ctxbudget.core.fitting import forms
from ctxbudget.core.fitting.forms import Form
from ctxbudget.core.fitting.job import MAX_CALLS, Call, Job, with_summaries, without_parts
from ctxbudget.core.usage import FailureKind

MAX_FAILURES = 3
# After a summary call was itself too large, the next may be this share of its size.
RETREAT = 0.6
# A job that is not needed yet waits for this many messages, and twice as many each time.
FIRST_PAUSE, LONGEST_PAUSE = 8, 128


class Setback(StrEnum):
    """Why a summary call gave no summary. The values are shown to callers and in metrics."""

    ABANDONED = auto()  # the caller gave it up
    LOCKED_OUT = auto()  # a key or a rate limit
    UNAFFORDABLE = auto()  # the account's balance
    TOO_LARGE = auto()
    REFUSED = auto()
    OUTAGE = auto()
    CUT_OFF = auto()
    NO_SUMMARY = auto()  # an empty answer, an apology, or a tool call


class Prospect(Enum):
    GO_ON = auto()
    WAIT_FOR_KEY = auto()  # the caller should see the summary call's own error
    WAIT_FOR_HOST = auto()  # the agent's own request will show whether the host is down
    GIVE_UP = auto()


def setback_of(kind: FailureKind, status: int) -> Setback:
    """`status` is the HTTP status of a call that failed, or 0 where it got none."""
    if status == 402:
        return Setback.UNAFFORDABLE
    if kind is FailureKind.RATE_LIMIT or status in (401, 403):
        return Setback.LOCKED_OUT
    if kind not in (FailureKind.OTHER, FailureKind.THINKING_REFUSED, FailureKind.OUTPUT_LIMIT):
        return Setback.TOO_LARGE
    return Setback.REFUSED if 400 <= status < 500 and status != 408 else Setback.OUTAGE


def after_round(
    job: Job,
    outcomes: Sequence[tuple[Call, str | Setback]],
    ladder: list[Form],
    *,
    host_is_up: bool,
) -> tuple[Job, Prospect]:
    """`host_is_up` says that the host has just answered the agent's own request."""
    failed = [(call, each) for call, each in outcomes if isinstance(each, Setback)]
    written = [(call, each) for call, each in outcomes if not isinstance(each, Setback)]
    job = replace(with_summaries(job, written), failures=0 if written else job.failures + 1)
    if not failed:
        return job, Prospect.GO_ON
    # The gravest setback of the round decides.
    setback = min((each for _, each in failed), key=list(Setback).index)
    form = job.form if job.form in ladder else ladder[0]
    assert form is not None

    if setback is Setback.ABANDONED:
        return replace(job, abandoned=True), Prospect.WAIT_FOR_HOST
    if setback in (Setback.LOCKED_OUT, Setback.UNAFFORDABLE):
        other = forms.after_lockout(ladder, form, for_its_price=setback is Setback.UNAFFORDABLE)
        if other and not written:
            return replace(job, form=other, form_was_refused=False, failures=0), Prospect.GO_ON
        job = replace(job, at_once=max(1, len(written)))
        goes_on = written or (job.summaries and job.failures == 1)
        return job, Prospect.GO_ON if goes_on else Prospect.WAIT_FOR_KEY
    if written:
        return job, Prospect.GO_ON  # the form works, so what failed is simply asked for again
    if setback is Setback.TOO_LARGE:
        smallest = min(call.tokens for call, _ in failed)
        job = replace(job, largest_call=max(1, int(smallest * RETREAT)), failures=0)
    elif setback is Setback.REFUSED and not job.summaries:
        following = forms.after_refusal(ladder, form)
        failures = 0 if following else MAX_FAILURES
        job = replace(job, form=following or form, form_was_refused=True, failures=failures)
    elif setback is Setback.CUT_OFF and not job.more_output:
        job = replace(job, more_output=True)
    elif setback is Setback.OUTAGE and job.failures > 1 and not host_is_up:
        return job, Prospect.WAIT_FOR_HOST
    else:
        job = replace(job, form=forms.after_useless_answer(ladder, form))
    if job.failures < MAX_FAILURES and job.calls < MAX_CALLS:
        return job, Prospect.GO_ON
    return _without_what_fails(job, [call for call, _ in failed])


def _without_what_fails(job: Job, failed: list[Call]) -> tuple[Job, Prospect]:
    """Where other parts were summarised, a part that the model will not read must not stop them."""
    unread = [p for c in failed for p in range(c.first, c.end) if not job.parts[p].summary]
    if not (job.summaries and unread):
        return job, Prospect.GIVE_UP
    return replace(without_parts(job, unread), failures=0), Prospect.GO_ON


def put_off(job: Job, history_length: int) -> Job:
    """The job as it is stored when its calls have failed."""
    pause = min(FIRST_PAUSE * 2 ** min(job.pauses, 8), LONGEST_PAUSE)
    retry_from = history_length if job.abandoned else history_length + pause
    # A refusal of every form, or a run of useless answers, may pass, so it starts from the top.
    form = job.form if job.summaries else None
    return replace(
        job, form=form, failures=0, calls=0, pauses=job.pauses + 1, retry_from=retry_from
    )
