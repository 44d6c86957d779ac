"""The service's work on plain data. The server, the commands and the simulation all call this.

The engine parses bodies, keeps slow work off the event loop, and tells an observer what happened.
It knows neither gRPC nor Prometheus, and importing it changes no global state.
"""

from typing import Self

from ctxbudget.engine.deciding import Decider
from ctxbudget.engine.events import Events
from ctxbudget.engine.fitting.answers import Answers
from ctxbudget.engine.fitting.rounds import Fitter
from ctxbudget.engine.measuring import Measurer
from ctxbudget.engine.queries import ProviderError, ProviderRequest, ProviderResponse, Query
from ctxbudget.engine.reporting import Reporter
from ctxbudget.engine.repository import Repository
from ctxbudget.engine.sessions import Sessions
from ctxbudget.engine.workers import Workers
from ctxbudget.formats.digests import Digester
from ctxbudget.pricing import Meter
from ctxbudget.recall.history import new_cache
from ctxbudget.store.base import Store
from ctxbudget.store.memory import MemoryStore

__all__ = ["Engine", "Events", "ProviderError", "ProviderRequest", "ProviderResponse", "Query"]


class Engine:
    """Use it from one event loop. With no `store`, state is kept in memory.

    async with Engine() as engine:
        query = Query(session_id="s", prompt=ProviderRequest(Format.OPENAI_CHAT, body))
        ticket = (await engine.decide(tenant, query)).assessment.ticket
        await engine.record(tenant, "s", ticket, ProviderResponse(Format.OPENAI_CHAT, answer))
    """

    def __init__(
        self, store: Store | None = None, events: Events | None = None, cache_bytes: int = 2**27
    ) -> None:
        events = events or Events()
        # The three caches share `cache_bytes`, which a replica sets aside for them.
        eighth = cache_bytes // 8
        self.meter, self.workers = Meter(5 * eighth), Workers(events)
        self.skims, digester = new_cache(2 * eighth), Digester(eighth)
        self.repository = Repository(store or MemoryStore(), events)
        self.shelf = self.repository.shelf
        self.sessions = Sessions(self.repository, events)
        decider = Decider(self.repository, Measurer(self.meter, self.workers), events)
        self.estimate, self.decide = decider.estimate, decider.decide
        self.denial_of_unread = decider.denial_of_unread
        reporter = Reporter(self.repository, self.workers, events)
        self.record, self.record_unchecked = reporter.record, reporter.record_unchecked
        self.statements = self.repository.statements
        answers = Answers(reporter, self.workers)
        self.fit = Fitter(decider, answers, self.shelf, digester, self.skims, events).fit

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Write the decisions that are still pending, and close the store."""
        self.workers.close()
        await self.repository.close()
