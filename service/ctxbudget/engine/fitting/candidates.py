"""Measuring the request under some edits. It reads no store, and commits nothing."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from ctxbudget.core.errors import StaleTicketError
from ctxbudget.core.fitting.edits import Edits
from ctxbudget.core.fitting.measured import Measured
from ctxbudget.core.stored.ticket import Outlook
from ctxbudget.core.verdicts.sending import judge_sending
from ctxbudget.engine.keys import SessionKeys
from ctxbudget.engine.measuring import FitFacts, Measurer, Subject, assumed_chain, measure
from ctxbudget.engine.results import Estimated, StoredSnapshot
from ctxbudget.formats.edited_request import Draft, EditedRequest, Rendered
from ctxbudget.pricing import Priced
from ctxbudget.pricing.effort import checkpoint

# A generation that no session reaches.
_NO_ANCHOR = 2**64 - 1


class Candidate(NamedTuple):
    """A body that could be sent."""

    rendered: Rendered | None  # None for the request as it came
    subject: Subject
    estimated: Estimated
    measured: Measured

    def with_outlook(self, outlook: Outlook) -> "Candidate":
        """The same body, with a ticket that carries this outlook."""
        assessment = self.estimated.assessment
        assert assessment.facts.sending is not None
        sending = replace(assessment.facts.sending, outlook=outlook)
        facts = replace(assessment.facts, sending=sending)
        ticket = replace(assessment.issued, outlook=outlook)
        assessment = replace(assessment, facts=facts, issued=ticket)
        return self._replace(
            estimated=replace(self.estimated, assessment=assessment),
            measured=replace(self.measured, facts=facts, verdict=judge_sending(facts, sending)),
        )


class Candidates:
    """`priced` is the request's own price, and `snapshot` is what the store held when it came."""

    def __init__(
        self,
        measurer: Measurer,
        subject: Subject,
        priced: Priced,
        request: Callable[[], EditedRequest],
        keys: SessionKeys,
        snapshot: StoredSnapshot,
        facts: FitFacts,
    ) -> None:
        self._measurer, self._subject, self._priced = measurer, subject, priced
        self._request, self._keys, self._snapshot, self._facts = request, keys, snapshot, facts

    def measure(self, edits: Edits, generation: int, *, compacted: bool = False) -> Candidate:
        subject = replace(self._subject, query=replace(self._subject.query, generation=generation))
        rendered, priced = None, self._priced
        if edits != Edits():
            rendered = self._request().render(edits)
            subject, priced = self._price(subject, self._request().draft(rendered.messages))
        fit = self._facts._replace(compacted=compacted)
        estimated = measure(subject, priced, self._keys, self._snapshot, fit)
        facts = estimated.assessment.facts
        assert facts.sending is not None
        measured = Measured(
            edits=edits,
            facts=facts,
            verdict=judge_sending(facts, facts.sending),
            sources=rendered.sources if rendered else range(subject.prompt.message_count),
            entries=priced.entries,
        )
        return Candidate(rendered, subject, estimated, measured)

    def measure_summary_request(
        self, subject: Subject, snapshot: StoredSnapshot, draft: Draft, quoted: bool
    ) -> Estimated:
        # A quoted history has nothing in common with the request that the anchor is of.
        generation = _NO_ANCHOR if quoted else subject.query.generation
        query = replace(subject.query, max_output=None, generation=generation)
        subject = replace(subject, query=query)
        subject, priced = self._price(subject, draft)
        return measure(subject, priced, self._keys, snapshot, FitFacts(opening=self._facts.opening))

    def _price(self, subject: Subject, draft: Draft) -> tuple[Subject, Priced]:
        checkpoint()
        subject = replace(subject, prompt=draft.prompt())
        if chain := assumed_chain(subject, self._snapshot):
            with suppress(StaleTicketError):  # it is of another format
                return subject, self._measurer.price_now(subject, chain)
        return subject, self._measurer.price_now(subject)
