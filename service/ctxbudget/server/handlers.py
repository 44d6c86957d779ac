"""Each RPC as a call to the engine: protobuf in and out, with no sockets and no keys."""

from dataclasses import dataclass
from functools import partial

from ctxbudget.engine import Engine, Query
from ctxbudget.engine.workers import Work
from ctxbudget.server import fit_messages, requests, responses
from ctxbudget.tenants import Tenant
from ctxbudget.v1 import budget_pb2 as pb


@dataclass(slots=True)
class Handlers:
    """The service as one tenant sees it. A failure is raised as the engine's BudgetError."""

    engine: Engine
    tenant: Tenant

    async def Decide(self, request: pb.DecideRequest) -> pb.DecideResponse:
        decided = await self.engine.decide(self.tenant, await self._query(request))
        plan = decided.verdict.plan
        listed = len(plan.prunable) + len(plan.drop_media) if plan else 0
        respond = partial(responses.decide, decided.assessment, decided.verdict)
        return await self.engine.workers.run_if_slow(
            self.tenant.name, Work.MESSAGES, listed, respond
        )

    async def Fit(self, request: pb.FitRequest) -> pb.FitResponse:
        fitted = await self.engine.fit(
            self.tenant,
            await self._query(request),
            continuation=request.continuation,
            answer=fit_messages.summary_answer(request),
            summaries=not request.no_summaries,
        )
        listed, run = len(fitted.estimated.priced.prompt.messages), self.engine.workers.run_if_slow
        return await run(
            self.tenant.name, Work.MESSAGES, listed, partial(fit_messages.response, fitted)
        )

    async def Estimate(self, request: pb.EstimateRequest) -> pb.EstimateResponse:
        estimated = await self.engine.estimate(self.tenant, await self._query(request))
        return responses.estimate(estimated.assessment)

    async def RecordUsage(self, request: pb.RecordUsageRequest) -> pb.RecordUsageResponse:
        assistant, answer = requests.is_assistant(request.purpose), requests.answer(request)
        summary = request.purpose == pb.PURPOSE_COMPACTION
        recorded = await self.engine.record(
            self.tenant,
            request.session_id,
            request.ticket,
            answer,
            assistant=assistant,
            summary=summary,
            lesson=request.lesson,
        )
        return responses.record_usage(recorded)

    async def Inspect(self, request: pb.InspectRequest) -> pb.InspectResponse:
        return responses.inspect(
            await self.engine.sessions.inspect(self.tenant, request.session_id)
        )

    async def ListSessions(self, request: pb.ListSessionsRequest) -> pb.ListSessionsResponse:
        labels = dict(request.labels)
        found = await self.engine.sessions.most_pressed(self.tenant, request.limit, labels)
        return responses.list_sessions(found)

    async def DeleteSession(self, request: pb.DeleteSessionRequest) -> pb.DeleteSessionResponse:
        await self.engine.sessions.delete(self.tenant, request.session_id)
        return pb.DeleteSessionResponse()

    async def ResetLearned(self, request: pb.ResetLearnedRequest) -> pb.ResetLearnedResponse:
        await self.engine.sessions.reset_learned(self.tenant, request.model)
        return pb.ResetLearnedResponse()

    async def _query(self, request: requests.PricingRequest) -> Query:
        size, run = request.prompt.conversation.ByteSize(), self.engine.workers.run_if_slow
        return await run(self.tenant.name, Work.CONVERT, size, lambda: requests.query(request))
