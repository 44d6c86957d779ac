"""Each RPC as a call to the engine: protobuf in and out, with no sockets and no keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from google.protobuf.message import Message

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.priced import Notice
from ctxbudget.engine import Engine, ProviderRequest, Query, names
from ctxbudget.engine.workers import Work
from ctxbudget.server import fit_messages, requests, responses, spend_messages
from ctxbudget.tenants import Tenant
from ctxbudget.v1 import budget_pb2 as pb


def can_span_tenants(request: Message) -> bool:
    if isinstance(request, pb.ListSessionsRequest):
        return request.by_spend
    return isinstance(request, pb.GetSpendRequest)


@dataclass(slots=True)
class Handlers:
    """The service as one tenant sees it. A failure is raised as the engine's BudgetError."""

    engine: Engine
    tenant: Tenant
    # They stand in for `tenant` where an operator names none, in a call that can span tenants.
    every_tenant: Sequence[Tenant] | None = None

    async def Decide(self, request: pb.DecideRequest) -> pb.DecideResponse:
        query = await self._query(request)
        notices: tuple[Notice, ...] = ()
        if request.will_fit:
            query, notices = names.query_within_limits(query, self.tenant.spend)
        try:
            decided = await self.engine.decide(self.tenant, query)
        except InvalidInputError:
            if request.will_fit and (refused := await self._refusal_of_unread(query)):
                return refused
            raise
        plan = decided.verdict.plan
        listed = len(plan.prunable) + len(plan.drop_media) if plan else 0
        respond = partial(responses.decide, decided, decided.verdict)
        run = self.engine.workers.run_if_slow
        response = await run(self.tenant.name, Work.MESSAGES, listed, respond)
        responses.warn(response.measurement, notices)
        return response

    async def Fit(self, request: pb.FitRequest) -> pb.FitResponse:
        query, notices = names.query_within_limits(await self._query(request), self.tenant.spend)
        try:
            fitted = await self.engine.fit(self.tenant, query, fit_messages.options(request))
        except InvalidInputError:
            if refused := await self._refusal_of_unread(query):
                return pb.FitResponse(
                    status=pb.FIT_STATUS_OVER_BUDGET,
                    decision=refused,
                    session_id=query.session_id,
                    generation=query.generation,
                )
            raise
        assert isinstance(query.prompt, ProviderRequest)
        has_abilities = request.HasField("abilities")
        respond = partial(
            fit_messages.response, fitted, query.prompt.body, has_abilities=has_abilities
        )
        listed = fitted.estimated.priced.prompt.message_count
        run = self.engine.workers.run_if_slow
        response = await run(self.tenant.name, Work.MESSAGES, listed, respond)
        responses.warn(response.decision.measurement, notices)
        return response

    async def Estimate(self, request: pb.EstimateRequest) -> pb.EstimateResponse:
        estimated = await self.engine.estimate(self.tenant, await self._query(request))
        return responses.estimate(estimated.assessment)

    async def RecordUsage(self, request: pb.RecordUsageRequest) -> pb.RecordUsageResponse:
        assistant, answer = requests.is_assistant(request.purpose), requests.answer(request)
        summary = request.purpose == pb.PURPOSE_COMPACTION
        session_id = names.id_within_limits(request.session_id)
        if request.HasField("unchecked"):
            if request.ticket:
                raise InvalidInputError("unchecked", "set it or `ticket`, not both")
            sent = spend_messages.unchecked_call(request.unchecked)
            report = await self.engine.record_unchecked(
                self.tenant,
                session_id,
                sent._replace(labels=names.labels_within_limits(sent.labels, self.tenant.spend)),
                answer,
                assistant=assistant,
                summary=summary,
                reports_dropped=request.reports_dropped,
            )
            return responses.usage_as_read(report)
        recorded = await self.engine.record(
            self.tenant,
            session_id,
            request.ticket,
            answer,
            assistant=assistant,
            summary=summary,
            lesson=request.lesson,
            reports_dropped=request.reports_dropped,
        )
        return responses.record_usage(recorded)

    async def Inspect(self, request: pb.InspectRequest) -> pb.InspectResponse:
        session_id = names.id_within_limits(request.session_id)
        return responses.inspect(await self.engine.sessions.inspect(self.tenant, session_id))

    async def ListSessions(self, request: pb.ListSessionsRequest) -> pb.ListSessionsResponse:
        labels = dict(request.labels)
        if request.by_spend:
            spenders = await self.engine.sessions.costliest(self._tenants, request.limit, labels)
            return responses.list_spenders(spenders)
        found = await self.engine.sessions.most_pressed(self.tenant, request.limit, labels)
        return responses.list_sessions(found)

    async def GetSpend(self, request: pb.GetSpendRequest) -> pb.GetSpendResponse:
        statements, query = self.engine.statements, spend_messages.query(request)
        statement = await statements.statement(self._tenants, query)
        standings = {each.name: await statements.standings(each) for each in self._tenants}
        respond = partial(spend_messages.statement, query.group_by, statement, standings)
        run = self.engine.workers.run_if_slow
        return await run(self.tenant.name, Work.MESSAGES, len(statement.rows), respond)

    async def DeleteSession(self, request: pb.DeleteSessionRequest) -> pb.DeleteSessionResponse:
        session_id = names.id_within_limits(request.session_id)
        await self.engine.sessions.delete(self.tenant, session_id)
        return pb.DeleteSessionResponse()

    async def ResetLearned(self, request: pb.ResetLearnedRequest) -> pb.ResetLearnedResponse:
        await self.engine.sessions.reset_learned(self.tenant, request.model)
        return pb.ResetLearnedResponse()

    @property
    def _tenants(self) -> Sequence[Tenant]:
        return [self.tenant] if self.every_tenant is None else self.every_tenant

    async def _refusal_of_unread(self, query: Query) -> pb.DecideResponse | None:
        """After an error a client would send the request unchecked, past any budget."""
        denial = await self.engine.denial_of_unread(self.tenant, query)
        format = query.prompt.format if isinstance(query.prompt, ProviderRequest) else None
        return responses.refused_unread(denial, format or 0) if denial else None

    async def _query(self, request: requests.PricingRequest) -> Query:
        size, run = request.prompt.conversation.ByteSize(), self.engine.workers.run_if_slow
        return await run(self.tenant.name, Work.CONVERT, size, lambda: requests.query(request))
