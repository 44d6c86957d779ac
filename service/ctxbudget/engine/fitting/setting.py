"""What the parts of one call of Fit share: the request, and the ways to measure and to keep."""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeVar

from ctxbudget.core.fitting.choices import Terms
from ctxbudget.core.fitting.edits import Edits
from ctxbudget.core.timeline import Event
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.core.views.comparing import Outline
from ctxbudget.core.views.history import History, Kind
from ctxbudget.core.views.view import Need, Origin, View
from ctxbudget.engine.deciding import Decider
from ctxbudget.engine.fitting.candidates import Candidate, Candidates
from ctxbudget.engine.fitting.memory import Memory
from ctxbudget.engine.fitting.messages import FitOptions, Naming
from ctxbudget.engine.fitting.progress import Progress
from ctxbudget.engine.fitting.remedies import Remedies, need_of
from ctxbudget.engine.fitting.views import Views
from ctxbudget.engine.keys import session_keys
from ctxbudget.engine.measuring import FitFacts, Subject
from ctxbudget.engine.results import StoredSnapshot, SummaryCost
from ctxbudget.engine.shelf import Shelf
from ctxbudget.engine.workers import Work
from ctxbudget.formats.digests import Digester
from ctxbudget.formats.edited_request import EditedRequest
from ctxbudget.formats.requests import RequestPrompt
from ctxbudget.formats.result_texts import with_result_texts
from ctxbudget.pricing import Priced
from ctxbudget.pricing.effort import checkpoint
from ctxbudget.recall.history import SkimCache, TextHistory
from ctxbudget.recall.quoting import Quoter
from ctxbudget.recall.tools import listed_recall_tool

T = TypeVar("T")


class Setting:
    """Call `read_history` first, and `read_session` once it is known whose request this is."""

    views: Views
    remedies: Remedies
    whole: Candidate  # the request as it came
    need: Need

    def __init__(
        self,
        decider: Decider,
        shelf: Shelf,
        skims: SkimCache,
        subject: Subject,
        priced: Priced,
        body: bytes,
        options: FitOptions,
    ) -> None:
        assert isinstance(subject.prompt, RequestPrompt)
        self._decider, self.shelf, self.options, self.body = decider, shelf, options, body
        self.subject, self.tenant, self.prompt = subject, subject.tenant, subject.prompt
        self._priced, self.budgets = priced, decider.repository.budgets
        self._texts = TextHistory(
            self.prompt.messages,
            partial(with_result_texts, self.prompt),
            format=self.prompt.format,
            tenant=self.tenant.name,
            cache=skims,
        )
        self._quoter = Quoter(self._texts)
        self.request = _once(subject, priced, body, self._quoter)

    async def read_history(self, digester: Digester) -> None:
        subject, host = self.subject, self.subject.model.profile.host
        named = self.options.naming is Naming.GIVEN

        def read() -> Views:
            # The messages that the provider holds are not here, so nothing can be bound to them.
            history = History(b"", b"", [])
            if not self.prompt.chained:
                history = digester.history(
                    self.prompt,
                    tenant=self.tenant.name,
                    session_name=subject.query.session_id if named else "",
                    host=host,
                    checkpoint=checkpoint,
                )
            return Views(self.shelf, self.tenant, history)

        self.views = await self.aside(read)

    async def read_session(self, session_id: str, generation: int) -> None:
        subject, options, measurer = self.subject, self.options, self._decider.measurer
        snapshot = await self.snapshot_of(subject, session_id)
        priced = await measurer.after_chain(subject, self._priced, snapshot)
        facts = FitFacts(
            opening=_opening(self.views.history), withheld_bytes=options.withheld_bytes
        )
        keys = session_keys(self.tenant.name, session_id)
        candidates = Candidates(measurer, subject, priced, self.request, keys, snapshot, facts)
        policy = subject.policy
        terms = Terms(
            policy=policy,
            may_summarize=options.summaries and policy.summaries,
            shortens_user_messages=options.shorten_user_messages or policy.shorten_user_messages,
            chained=self.prompt.chained,
        )
        checks_prefix = subject.model.profile.checks_thinking_prefix
        memory = Memory(
            subject,
            self.request,
            self._texts,
            self._quoter,
            output_as_user=terms.shortens_user_messages,
        )
        self.remedies = Remedies(
            candidates, self.request, memory, terms, checks_prefix, subject.observing
        )
        self.whole = await self.aside(lambda: candidates.measure(Edits(), generation))
        self.need = need_of(self.whole)

    async def snapshot_of(self, subject: Subject, session_id: str) -> StoredSnapshot:
        keys = session_keys(self.tenant.name, session_id)
        return await self._decider.snapshot(subject, keys, admit=True)

    def note_summaries(self, session_id: str, costs: Sequence[SummaryCost]) -> None:
        """Puts summary calls into the session's timeline."""
        events = [
            Event(time.time_ns(), "summary_failed" if each.failure else "summary", each.explanation)
            for each in costs
        ]
        keys, snapshot = session_keys(self.tenant.name, session_id), self.whole.estimated.snapshot
        self._decider.repository.timelines.add_after(self.tenant, keys, events, snapshot)

    def view_of(self, progress: Progress, covered: int, origin: Origin) -> View:
        outline = Outline.of(self.views.history)
        revision = min(max(0, progress.revision), MAX_TOKENS)
        return View(outline, covered, origin, self.need, progress.generation, revision)

    async def keep(self, progress: Progress, view: View, in_place_of: int | None = None) -> None:
        owner = session_keys(self.tenant.name, progress.session_id)
        await self.views.keep(owner, view, in_place_of=in_place_of)

    async def aside(self, work: Callable[[], T]) -> T:
        """Work that grows with the request leaves the event loop where it would hold that up."""
        workers, size = self._decider.measurer.workers, len(self.body)
        if Work.MESSAGES.is_slow(self.prompt.message_count):
            return await workers.run(self.tenant.name, size, work)
        return await workers.run_if_slow(self.tenant.name, Work.SPLIT, size, work)


def _once(
    subject: Subject, priced: Priced, body: bytes, quoter: Quoter
) -> Callable[[], EditedRequest]:
    """Most requests go as they came, and their messages need never be listed."""

    @cache
    def request() -> EditedRequest:
        assert isinstance(subject.prompt, RequestPrompt)
        prompt, family = subject.prompt, subject.model.profile.family
        tool = listed_recall_tool(prompt)
        return EditedRequest(prompt, body, priced.entries(), family, tool, quoter.write)

    return request


def _opening(history: History) -> int:
    """As in `Ticket`."""
    first = next((mark for mark in history.marks if mark.kind is Kind.TYPED), None)
    return first.whole % (2**16 - 1) + 1 if first else 0
