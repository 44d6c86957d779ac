"""Estimate and Decide: open the prompt, price it, read the store, and apply the rules."""

import time
from contextlib import suppress

from msgspec.structs import asdict, replace

from ctxbudget.core.assessment import PricedRequest, assess
from ctxbudget.core.conversation import Conversation
from ctxbudget.core.decision import Decision
from ctxbudget.core.errors import InvalidInputError, StaleTicketError
from ctxbudget.core.fitting.edits import LastFit
from ctxbudget.core.policy import MAX_REQUEST_BYTES, Policy, Window, WindowSource
from ctxbudget.core.priced import Notice
from ctxbudget.core.prompt import Prompt
from ctxbudget.core.stored.state import AnchorKey, Chain, chain_name
from ctxbudget.core.stored.ticket import Ticket, open_ticket
from ctxbudget.core.verdicts.rules import Action, Verdict, judge
from ctxbudget.engine.events import Events
from ctxbudget.engine.keys import SessionKeys, check_id, check_labels, session_keys
from ctxbudget.engine.queries import Query
from ctxbudget.engine.repository import Repository
from ctxbudget.engine.results import Decided, Estimated
from ctxbudget.engine.workers import Work, Workers
from ctxbudget.formats import ConversationPrompt, open_request
from ctxbudget.pricing import Estimator, Meter, Priced, choose_estimator
from ctxbudget.tenants import Tenant

CHAIN_ASSUMED = Notice(
    "CHAIN_ASSUMED",
    "This request continues another response than the last one reported, whose size was assumed. "
    "Pass that response's next_ticket as after_ticket.",
)


class Decider:
    def __init__(
        self, repository: Repository, meter: Meter, workers: Workers, events: Events
    ) -> None:
        self._repository, self._meter, self._workers, self._events = (
            repository,
            meter,
            workers,
            events,
        )

    async def estimate(self, tenant: Tenant, query: Query) -> Estimated:
        """Count a request and draw its lines. It changes nothing, and needs no session.

        Raises InvalidInputError for a field that cannot be used, StaleTicketError where
        `after_ticket` cannot be extended, and OverloadedError where too much waits to be priced.
        An outage of the store raises nothing: the answer is marked as degraded.
        """
        if query.session_id:
            check_id("session_id", query.session_id)
        keys = session_keys(tenant.name, query.session_id)
        return await self._assess(tenant, keys, query, admit=False)

    async def decide(self, tenant: Tenant, query: Query) -> Decided:
        """As `estimate`, with a verdict, which becomes the session's last decision.

        It also raises LimitExceededError where a new session would pass `max_sessions`.
        """
        check_id("session_id", query.session_id)
        check_labels(query.labels)
        keys = session_keys(tenant.name, query.session_id)
        estimated = await self._assess(tenant, keys, query, admit=True)
        assessment = estimated.assessment
        verdict = await self._judge(tenant, estimated)
        decision = Decision(
            session_id=query.session_id,
            key=assessment.key,
            policy=estimated.request.policy.name,
            action=verdict.action,
            cause=verdict.cause,
            measurement=assessment.measurement,
            breakdown=assessment.breakdown,
            budget=assessment.budget,
            over_budget=assessment.over_budget,
            explanation=verdict.explanation,
            labels=query.labels,
            decided_ns=time.time_ns(),
            last_fit=_last_fit(query, estimated.snapshot.last),
            compaction=assessment.facts.compaction,
            planned=verdict.planned,
        )
        self._repository.keep_decision(tenant, keys, decision, estimated.snapshot)
        if verdict.action is Action.COMPACT and not assessment.degraded:
            # Whichever replica sees the result must know what was planned, to judge its progress.
            await self._repository.last_decisions.flush()
        decided = Decided(**asdict(estimated), verdict=verdict)
        self._events.decided(tenant.name, decided)
        return decided

    async def _judge(self, tenant: Tenant, estimated: Estimated) -> Verdict:
        facts, count = estimated.assessment.facts, estimated.priced.prompt.message_count
        run = self._workers.run_if_slow
        return await run(tenant.name, Work.MESSAGES, count, lambda: judge(facts))

    async def _assess(
        self, tenant: Tenant, keys: SessionKeys, query: Query, *, admit: bool
    ) -> Estimated:
        _check_counts(query)
        policy, base = _policy(tenant, query), _earlier_ticket(query, keys)
        prompt = await self._open(tenant, query)
        spelling = _spelling(query.model or prompt.model or (base.spelling if base else ""))
        model = tenant.model(spelling, _host(query, base))
        estimator = choose_estimator(policy.estimator, model.profile)
        key = AnchorKey(model.name, query.generation, estimator.name)
        if base and base.key != key:
            changed = next(n for n in key._fields if getattr(base.key, n) != getattr(key, n))
            raise StaleTicketError(
                f"prompt.after_ticket: the {changed} has changed; resend the whole prompt"
            )

        # Pricing comes before the store, so that a refused request changes nothing.
        base_state, base_output = (base.pricing_state, base.max_output) if base else (None, None)
        priced = await self._price(tenant, query, estimator, prompt, base_state)
        snapshot = await self._repository.snapshot(
            tenant, keys, key.model, admit=admit, lesson=query.lesson
        )
        if not query.session_id:
            snapshot = replace(snapshot, shared=replace(snapshot.shared, samples=(), preambles=()))
        chain, totals = snapshot.session.chain, priced.totals
        if prompt.chained and base is None and chain and _continues(prompt, chain, key):
            # The harness did not pass `next_ticket`, so assume that it follows the last response.
            with suppress(StaleTicketError):  # a later release stored the chain
                priced = await self._price(tenant, query, estimator, prompt, chain.pricing_state)
                totals = priced.totals
                if chain.names[1] and chain_name(prompt.chain_id) != chain.names[1]:
                    doubt = (CHAIN_ASSUMED,) if prompt.chains_by_response else ()
                    totals = totals._replace(notices=totals.notices + doubt)

        request = PricedRequest(
            session_digest=keys.digest,
            spelling=spelling,
            host=model.profile.host,
            key=key,
            policy=policy,
            declared=_declared(model.window, query.context_window or priced.context_window),
            # The bytes of a history that the provider holds are never sent again.
            totals=totals._replace(body_bytes=0) if prompt.chained else totals,
            pricing_state=priced.state,
            entries=None if base or prompt.chained else priced.entries,
            max_output=query.max_output or prompt.max_output_tokens or base_output,
            thinking_budget=prompt.thinking_budget,
            tool_reserve=query.tool_reserve,
            chainable=prompt.chainable,
            checks_thinking_prefix=model.profile.checks_thinking_prefix,
            chain_name=chain_name(prompt.chain_id),
            streams_usage=model.profile.streams_usage,
            compacted=query.compacted,
            opening=base.opening if base else 0,
        )
        return Estimated(
            model, priced, request, assess(request, snapshot, time.time_ns()), snapshot
        )

    async def _open(self, tenant: Tenant, query: Query) -> Prompt:
        sent, run = query.prompt, self._workers.run_if_slow
        if isinstance(sent, Conversation):
            return await run(tenant.name, Work.CONVERT, sent.size, lambda: ConversationPrompt(sent))
        return await run(
            tenant.name, Work.SPLIT, sent.size, lambda: open_request(*sent, query.model)
        )

    async def _price(
        self, tenant: Tenant, query: Query, estimator: Estimator, prompt: Prompt, base: bytes | None
    ) -> Priced:
        name, size, run = tenant.name, query.prompt.size, self._workers.run_if_slow
        # Even looking up the prices of such a prompt is slow.
        if Work.SPLIT.is_slow(size) or Work.MESSAGES.is_slow(prompt.message_count):
            return await self._workers.run(
                name, size, lambda: self._meter.start(name, estimator, prompt, base).run()
            )
        job = self._meter.start(name, estimator, prompt, base)
        return await run(name, Work.TOKENIZE, job.work, job.run)


def _policy(tenant: Tenant, query: Query) -> Policy:
    policy, line = tenant.policy(query.policy), query.compact_at_tokens
    if line is None:
        return policy
    return replace(policy, compact_at_tokens=min(line, policy.compact_at_tokens or line))


def _continues(prompt: Prompt, chain: Chain, key: AnchorKey) -> bool:
    """Another model is sent the same history, so the chain holds for it too."""
    known = chain.names[0]
    elsewhere = not prompt.chains_by_response and known and chain_name(prompt.chain_id) != known
    return chain.key.generation == key.generation and not elsewhere


def _host(query: Query, base: Ticket | None) -> str:
    host = query.host.strip()
    if not host:
        # An appended prompt goes to the same host, unless it spells the model in another way.
        return base.host if base and query.model in ("", base.spelling) else ""
    if not host.isprintable():
        raise InvalidInputError("host", "holds characters that cannot be printed")
    check_id("host", host)
    return host


def _declared(window: Window, chosen_size: int | None) -> Window:
    max_body_bytes = min(window.max_body_bytes or MAX_REQUEST_BYTES, MAX_REQUEST_BYTES)
    window = replace(window, max_body_bytes=max_body_bytes)
    return replace(window, size=chosen_size, source=WindowSource.REQUEST) if chosen_size else window


def _last_fit(query: Query, last: Decision | None) -> LastFit | None:
    if query.remedies:
        return LastFit(query.remedies, time.time_ns())
    return last.last_fit if last else None


def _check_counts(query: Query) -> None:
    if query.context_window == 0:
        raise InvalidInputError("context_window", "must be above 0, or unset")
    if query.max_output == 0:
        raise InvalidInputError("max_output_tokens", "must be above 0, or unset")
    if query.compact_at_tokens == 0:
        raise InvalidInputError("compact_at_tokens", "must be above 0, or unset")


def _earlier_ticket(query: Query, keys: SessionKeys) -> Ticket | None:
    field = "prompt.after_ticket"
    return open_ticket(query.after_ticket, field, keys.digest) if query.after_ticket else None


def _spelling(model: str) -> str:
    spelling = model.strip()
    if not spelling:
        raise InvalidInputError("model", "missing, and the prompt names none")
    if not spelling.isprintable():
        raise InvalidInputError("model", "holds characters that cannot be printed")
    check_id("model", spelling)
    return spelling
