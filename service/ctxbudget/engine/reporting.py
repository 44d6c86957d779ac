"""RecordUsage."""

import asyncio
import time
from functools import partial
from weakref import WeakValueDictionary

from msgspec.structs import replace

from ctxbudget.core import learning, timeline
from ctxbudget.core.errors import InvalidInputError, StaleTicketError, StoreUnavailableError
from ctxbudget.core.learning import Outcome, Submission
from ctxbudget.core.limits.sharing import agreed_limits
from ctxbudget.core.priced import Notice
from ctxbudget.core.spend.figures import Purpose
from ctxbudget.core.stored.envelope import wrap
from ctxbudget.core.stored.state import Limit, Rejection, Session
from ctxbudget.core.stored.ticket import Ticket, open_ticket
from ctxbudget.core.usage import Report, TokenUsage
from ctxbudget.engine.events import Events
from ctxbudget.engine.keys import SessionKeys, check_id, session_keys
from ctxbudget.engine.queries import ProviderError, ProviderResponse
from ctxbudget.engine.repository import Repository
from ctxbudget.engine.results import Recorded
from ctxbudget.engine.spend.calls import UncheckedCall, checked_call, unchecked_call
from ctxbudget.engine.spend.charging import Settlement
from ctxbudget.engine.unstored import open_lesson
from ctxbudget.engine.workers import Work, Workers
from ctxbudget.failures import read_failure
from ctxbudget.formats import read_response
from ctxbudget.pricing import append_output
from ctxbudget.tenants import Tenant, TenantModel

PATIENCE_SECONDS = 3.0
NOT_STORED_YET = Notice(
    "STORE_UNAVAILABLE",
    "Degraded: the store did not take this report. It is held in memory and will be tried again.",
)

ProviderAnswer = TokenUsage | ProviderResponse | ProviderError


class Reporter:
    def __init__(self, repository: Repository, workers: Workers, events: Events) -> None:
        self._repository, self._workers, self._events = repository, workers, events
        # Racing reports of one session take turns here, so only replicas contend in the store.
        self._turns: WeakValueDictionary[bytes, asyncio.Lock] = WeakValueDictionary()

    async def record(
        self,
        tenant: Tenant,
        session_id: str,
        ticket_bytes: bytes,
        answer: ProviderAnswer,
        *,
        assistant: bool = True,
        summary: bool = True,
        lesson: bytes = b"",
        reports_dropped: int = 0,
    ) -> Recorded:
        """Learn from how the provider answered the request that the ticket was issued for.

        The call is charged to the ledger too: see `spend.charging`.
        What it teaches is stored before this returns, and repeating it changes nothing. A side
        call has `assistant=False`, and `summary=False` as well unless it asked for a summary.
        Raises InvalidInputError for a ticket or a body that cannot be read, and
        StoreUnavailableError, after which a retry is safe. The one report that is answered without
        the store is that of a failed call, as the agent waits for its cure: see `unstored`.
        """
        report = await self._read(tenant, answer)
        check_id("session_id", session_id)
        keys = session_keys(tenant.name, session_id)
        ticket = open_ticket(ticket_bytes, "ticket", keys.digest)
        carried = open_lesson(lesson, keys.digest)
        model = tenant.model(ticket.spelling, ticket.host)
        continuation = _continuation(ticket, report) if assistant else None
        submission = Submission(
            ticket=ticket,
            report=report,
            now_ns=time.time_ns(),
            format=answer.format if isinstance(answer, ProviderResponse) else 0,
            assistant=assistant,
            summary=summary,
            continuation=continuation if ticket.chainable else None,
        )
        next_ticket = wrap(replace(ticket, pricing_state=continuation)) if continuation else b""
        call = checked_call(tenant, session_id, keys, ticket, model, _purpose(assistant, summary))
        tenant = tenant.past_cap() if ticket.past_cap else tenant
        settlement = Settlement(self._repository.charges, tenant, call, report)
        store = partial(self._store, tenant, keys, model, submission, next_ticket, settlement)
        try:
            recorded = await store()
            if not recorded.outcome.repeated:
                self._note_dropped(tenant, reports_dropped)
            await self._settled(tenant, keys, settlement, is_urgent=recorded.outcome.decide_again)
            return recorded
        except StoreUnavailableError:
            read = self._repository.last_read(tenant, keys, ticket.model)
            outcome, lesson = self._repository.unstored.learn(read, carried, submission)
            settlement.begin()
            if not (outcome.decide_again or (report.failure and not report.usage)):
                raise  # the caller delivers it later, so that no count depends on this replica
        self._repository.backlog.add(store)
        self._note_dropped(tenant, reports_dropped)
        outcome = replace(outcome, rejection=Rejection.STORE_UNAVAILABLE, notices=(NOT_STORED_YET,))
        return Recorded(model, ticket, outcome.report, outcome, next_ticket, lesson)

    async def record_unchecked(
        self,
        tenant: Tenant,
        session_id: str,
        sent: UncheckedCall,
        answer: ProviderAnswer,
        *,
        assistant: bool = True,
        summary: bool = True,
        reports_dropped: int = 0,
    ) -> Report:
        """As `record`, for a call with no ticket. It teaches nothing, and is only charged."""
        report = await self._read(tenant, answer)
        call = unchecked_call(tenant, session_id, sent, _purpose(assistant, summary))
        settlement = Settlement(self._repository.charges, tenant, call, report)
        await self._settled(tenant, call.keys, settlement, is_urgent=False)
        self._note_dropped(tenant, reports_dropped)
        return report

    async def _settled(
        self, tenant: Tenant, keys: SessionKeys, settlement: Settlement, *, is_urgent: bool
    ) -> None:
        """A charge that failed waits in this replica, and its caller is asked to repeat it too.

        But an agent that waits for a cure is not held up, nor is a session by another's shard.
        """
        if await settlement.begin() or is_urgent:
            return
        if self._repository.charges.fails_with_session(tenant, keys):
            raise StoreUnavailableError("the ledger did not take the charge")

    def _note_dropped(self, tenant: Tenant, count: int) -> None:
        if count:
            self._events.reports_dropped(tenant.name, count, by="client")

    async def _store(
        self,
        tenant: Tenant,
        keys: SessionKeys,
        model: TenantModel,
        submission: Submission,
        next_ticket: bytes,
        settlement: Settlement,
    ) -> Recorded:
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        attempt = partial(self._attempt, tenant, keys, submission, settlement, give_up_at)
        async with self._turns.setdefault(keys.digest, asyncio.Lock()):
            while not (stored := await attempt()):
                pass
        self._repository.unstored.note_stored(submission)
        outcome, now_shared = stored
        recorded = Recorded(model, submission.ticket, outcome.report, outcome, next_ticket)
        if not outcome.repeated:
            self._events.recorded(tenant.name, recorded)
            self._repository.timelines.add(tenant, keys, _events_of(submission, outcome))
            for limit in outcome.learned:
                self._announce(tenant, recorded, limit, shared=False)
            if now_shared and outcome.known_limit:
                self._announce(tenant, recorded, outcome.known_limit, shared=True)
        return recorded

    def _announce(self, tenant: Tenant, recorded: Recorded, limit: Limit, *, shared: bool) -> None:
        self._events.limit_learned(
            tenant.name,
            recorded.ticket.session,
            recorded.model,
            host=recorded.ticket.host,
            kind=limit.kind.name.lower(),
            limit=limit.value,
            shared=shared,
        )

    async def _read(self, tenant: Tenant, answer: ProviderAnswer) -> Report:
        if isinstance(answer, TokenUsage):
            return Report(answer)

        def read() -> Report:
            if isinstance(answer, ProviderResponse):
                return read_response(*answer, tenant.error_patterns)
            return Report(failure=read_failure(*answer, tenant.error_patterns))

        return await self._workers.run_if_slow(
            tenant.name, Work.READ_REPORT, len(answer.body), read
        )

    async def _attempt(
        self,
        tenant: Tenant,
        keys: SessionKeys,
        submission: Submission,
        settlement: Settlement,
        give_up_at: float,
    ) -> tuple[Outcome, bool] | None:
        """The outcome, and whether it made a limit bind the tenant. None if another write won."""
        if time.monotonic() > give_up_at:
            raise StoreUnavailableError("too many reports of this session are waiting; retry")
        repository, model = self._repository, submission.ticket.model
        stored = await repository.for_update(tenant, keys, model)
        if submission.ticket.issued_ns < stored.deleted_ns:
            # The session was deleted during this call. Like a repeat, its report changes nothing.
            unstored = learning.apply(Session(), stored.shared, submission)
            return replace(unstored, repeated=True), False
        if stored.session_bytes is None and not await repository.admit(tenant, keys):
            tenant = tenant.past_cap()
        outcome = learning.apply(stored.session, stored.shared, submission)

        # The tenant's part goes first: once the session holds the receipt, a retry skips it.
        change = partial(learning.shared_after, submission=submission, outcome=outcome)
        shared = change(stored.shared)
        if shared != stored.shared:
            essential = shared.limits != stored.shared.limits
            await repository.update_shared(
                tenant, model, stored.shared_bytes, change, essential=essential, reported_by=keys
            )
        settlement.begin()
        # A repeat is written again too, as the first write may have timed out short of a replica.
        won = await repository.swap_session(tenant, keys, stored.session_bytes, outcome.session)
        if not won:
            return None
        if stored.session_bytes is None:
            await repository.erase_if_deleted(tenant, keys, stored.deleted_ns)
        if outcome.known_limit is None:
            return outcome, False
        before = agreed_limits(stored.shared, submission.now_ns)
        return outcome, any(each not in before for each in agreed_limits(shared, submission.now_ns))


def _purpose(assistant: bool, summary: bool) -> Purpose:
    if assistant:
        return Purpose.AGENT
    return Purpose.SUMMARY if summary else Purpose.OTHER


def _events_of(submission: Submission, outcome: Outcome) -> list[timeline.Event]:
    now_ns, failure = submission.now_ns, outcome.report.failure
    learned = [timeline.limit_learned(now_ns, limit) for limit in outcome.learned]
    if failure and submission.assistant:
        return [timeline.refusal(now_ns, failure, submission.ticket.tokens), *learned]
    return learned


def _continuation(ticket: Ticket, report: Report) -> bytes | None:
    usage = report.usage
    if usage is None or not (usage.prompt_tokens or usage.output_tokens):
        return None
    reasoning = min(usage.reasoning_tokens, usage.output_tokens)
    visible = usage.output_tokens - reasoning
    try:
        return append_output(
            ticket.pricing_state,
            round(visible / ticket.ratio),
            round(reasoning / ticket.ratio),
            replaces=report.history_replaced,
        )
    except StaleTicketError:
        return None  # a later release priced the request; its report still anchors
    except InvalidInputError as error:
        raise InvalidInputError("ticket", error.cause) from None
