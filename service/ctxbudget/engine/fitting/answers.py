"""Reading what came of a summary call, and reporting it for the ledger and for what it teaches."""

from functools import partial

from msgspec import Struct

from ctxbudget.core.errors import InvalidInputError, StaleTicketError, StoreUnavailableError
from ctxbudget.core.fitting.job import Call, Job
from ctxbudget.core.fitting.setbacks import MAX_FAILURES, Setback, setback_of
from ctxbudget.core.fitting.summary_texts import summary_in
from ctxbudget.core.usage import Failure, FailureKind, Report, TokenUsage
from ctxbudget.engine.fitting.messages import SummaryAnswer
from ctxbudget.engine.fitting.progress import Progress
from ctxbudget.engine.queries import ProviderError, ProviderResponse
from ctxbudget.engine.reporting import ProviderAnswer, Reporter
from ctxbudget.engine.results import SummaryCost
from ctxbudget.engine.workers import Work, Workers
from ctxbudget.failures import read_failure
from ctxbudget.formats.editing import Editor
from ctxbudget.formats.summary_requests import read_answer
from ctxbudget.tenants import Tenant


class Answers(Struct):
    reporter: Reporter
    workers: Workers

    async def read(
        self, tenant: Tenant, editor: Editor, progress: Progress, call: Call, answer: SummaryAnswer
    ) -> tuple[str | Setback, SummaryCost]:
        """The summary, or why there is none; and what the call cost."""
        assert progress.job is not None
        # A call that was given up has been sent all the same, so it is charged its estimate.
        report = await self._report(tenant, progress, call, answer or TokenUsage())
        outcome: str | Setback = Setback.ABANDONED
        usage = report.usage or TokenUsage()
        if isinstance(answer, ProviderError):
            outcome = setback_of((report.failure or Failure(FailureKind.OTHER)).kind, answer.status)
        elif answer is not None:
            reading = partial(_outcome, editor, answer, report, progress.job)
            outcome = await self.workers.run_if_slow(
                tenant.name, Work.READ_REPORT, len(answer.body), reading
            )
            usage = report.usage or TokenUsage(uncached_input_tokens=call.tokens)
        failure = outcome if isinstance(outcome, Setback) else None
        return outcome, SummaryCost(call.model, usage, progress.preparing, failure)

    async def _report(
        self,
        tenant: Tenant,
        progress: Progress,
        call: Call,
        answer: ProviderAnswer,
    ) -> Report:
        record = self.reporter.record
        try:
            return (
                await record(tenant, progress.session_id, call.ticket, answer, assistant=False)
            ).report
        except (StoreUnavailableError, InvalidInputError, StaleTicketError):
            # A summary is as good without its usage, and must not wait for the store.
            if isinstance(answer, ProviderError):
                return Report(failure=read_failure(*answer, tenant.error_patterns))
            return Report()


def _outcome(editor: Editor, answer: ProviderResponse, report: Report, job: Job) -> str | Setback:
    if report.failure:
        return setback_of(report.failure.kind, 200)
    text, cut_off, broke_off = read_answer(editor, answer.body)
    # If that happens time and again, it is only this host's way of ending an answer.
    broke_off = broke_off and job.failures < MAX_FAILURES - 1
    summary = summary_in(text, tokens=job.summary_tokens, cut_off=cut_off, broke_off=broke_off)
    return summary or (Setback.CUT_OFF if cut_off else Setback.NO_SUMMARY)
