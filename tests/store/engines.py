"""The engine on a real store, called as a replica's server calls it."""

from ctxbudget.core.usage import TokenUsage
from ctxbudget.engine import Engine
from ctxbudget.engine.events import Events
from ctxbudget.server import requests
from tests.server.calls import decide_request


class Caller:
    """One tenant's calls to one replica. Prompts are given as counts."""

    def __init__(self, store, tenant):
        self.engine, self.tenant = Engine(store, Events()), tenant
        self.sessions = self.engine.sessions

    async def decide(self, session_id, tokens=8_000, model="house-model"):
        query = requests.query(decide_request(tokens, session_id, model))
        return await self.engine.decide(self.tenant, query)

    async def record(self, session_id, decided, answer):
        if isinstance(answer, int):
            answer = TokenUsage(uncached_input_tokens=answer)
        return await self.engine.record(self.tenant, session_id, decided.assessment.ticket, answer)

    async def flush(self):
        await self.engine.repository.last_decisions.flush()

    async def listed(self):
        return {each.session_id for each in await self.sessions.most_pressed(self.tenant, 500, {})}
