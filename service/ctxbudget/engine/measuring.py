"""From a request to its count and its lines. Measuring reads no store and commits nothing."""

import time
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.assessment import PricedRequest, assess
from ctxbudget.core.conversation import Conversation
from ctxbudget.core.errors import InvalidInputError, StaleTicketError
from ctxbudget.core.policy import MAX_REQUEST_BYTES, Policy, Window, WindowSource
from ctxbudget.core.priced import Notice
from ctxbudget.core.prompt import Prompt
from ctxbudget.core.stored.state import AnchorKey, Chain, chain_name
from ctxbudget.core.stored.ticket import Outlook, Ticket, open_ticket
from ctxbudget.core.verdicts.sending import after_step
from ctxbudget.engine.keys import SessionKeys, check_id
from ctxbudget.engine.queries import Query
from ctxbudget.engine.results import Estimated, StoredSnapshot
from ctxbudget.engine.workers import Work, Workers
from ctxbudget.formats import ConversationPrompt, open_request
from ctxbudget.pricing import Estimator, Meter, Priced, choose_estimator
from ctxbudget.tenants import Tenant, TenantModel

CHAIN_ASSUMED = Notice(
    "CHAIN_ASSUMED",
    "This request continues another response than the last one reported, whose size was assumed. "
    "Pass that response's next_ticket as after_ticket.",
)


class Subject(Struct, frozen=True, kw_only=True):
    """A query, with all that its fields name looked up."""

    tenant: Tenant
    query: Query
    prompt: Prompt
    policy: Policy
    spelling: str
    model: TenantModel
    estimator: Estimator
    base: Ticket | None  # the request that the prompt is appended to

    @property
    def key(self) -> AnchorKey:
        return AnchorKey(self.model.name, self.query.generation, self.estimator.name)

    @property
    def observing(self) -> bool:
        return self.query.observe or self.policy.observe

    @property
    def answers(self) -> int:
        return self.prompt.answers or (self.base.answers if self.base else 1)

    def for_model(self, spelling: str) -> "Subject":
        """The same on the same host for another model, which the caller's window is not for."""
        model = self.tenant.model(_spelling(spelling), self.model.profile.host)
        window = self.query.context_window if model.window.is_guess else None
        return replace(
            self,
            query=replace(self.query, context_window=window),
            spelling=spelling,
            model=model,
            estimator=choose_estimator(self.policy.estimator, model.profile),
        )


class FitFacts(NamedTuple):
    """What Fit knows of a body, and an appended Decide takes from the ticket."""

    outlook: Outlook = Outlook()
    opening: int = 0
    compacted: bool = False  # it has just been cut
    withheld_bytes: int = 0


class Measurer(Struct):
    meter: Meter
    workers: Workers

    async def open(self, tenant: Tenant, keys: SessionKeys, query: Query) -> Subject:
        """Raises InvalidInputError for a field that cannot be used, or StaleTicketError."""
        _check_counts(query)
        policy, base = _policy(tenant, query), None
        if query.after_ticket:
            base = open_ticket(query.after_ticket, "prompt.after_ticket", keys.digest)
        prompt = await self._open_prompt(tenant, query)
        spelling = _spelling(query.model or prompt.model or (base.spelling if base else ""))
        model = tenant.model(spelling, _host(query, base))
        subject = Subject(
            tenant=tenant,
            query=query,
            prompt=prompt,
            policy=policy,
            spelling=spelling,
            model=model,
            estimator=choose_estimator(policy.estimator, model.profile),
            base=base,
        )
        if base and base.key != (key := subject.key):
            changed = next(n for n in key._fields if getattr(base.key, n) != getattr(key, n))
            raise StaleTicketError(
                f"prompt.after_ticket: the {changed} has changed; resend the whole prompt"
            )
        return subject

    async def price(self, subject: Subject, chain: Chain | None = None) -> Priced:
        """As `price_now`, off the event loop where it is slow."""
        name, size = subject.tenant.name, subject.query.prompt.size
        # Even looking up the prices of such a prompt is slow.
        if Work.SPLIT.is_slow(size) or Work.MESSAGES.is_slow(subject.prompt.message_count):
            return await self.workers.run(name, size, lambda: self.price_now(subject, chain))
        job = self.meter.start(name, subject.estimator, subject.prompt, _base_state(subject, chain))
        return await self.workers.run_if_slow(name, Work.TOKENIZE, job.work, job.run)

    def price_now(self, subject: Subject, chain: Chain | None = None) -> Priced:
        name, base = subject.tenant.name, _base_state(subject, chain)
        return self.meter.start(name, subject.estimator, subject.prompt, base).run()

    async def after_chain(
        self, subject: Subject, priced: Priced, snapshot: StoredSnapshot
    ) -> Priced:
        """The price with the history that the provider holds, where the session knows that."""
        if chain := assumed_chain(subject, snapshot):
            with suppress(StaleTicketError):  # it is of another format
                return await self.price(subject, chain)
        return priced

    async def _open_prompt(self, tenant: Tenant, query: Query) -> Prompt:
        sent, run = query.prompt, self.workers.run_if_slow
        if isinstance(sent, Conversation):
            return await run(tenant.name, Work.CONVERT, sent.size, lambda: ConversationPrompt(sent))
        return await run(
            tenant.name, Work.SPLIT, sent.size, lambda: open_request(*sent, query.model)
        )


def measure(
    subject: Subject,
    priced: Priced,
    keys: SessionKeys,
    snapshot: StoredSnapshot,
    fit: FitFacts | None = None,
) -> Estimated:
    query, prompt, base, profile = (
        subject.query,
        subject.prompt,
        subject.base,
        subject.model.profile,
    )
    fit, totals = fit or _facts_from(base, priced), priced.totals
    if prompt.chained:
        totals = totals._replace(body_bytes=0)  # what the provider holds is never sent again
        chain = assumed_chain(subject, snapshot)
        known = chain.names[1] if chain and prompt.chains_by_response else 0
        if known and known != chain_name(prompt.chain_id):
            totals = totals._replace(notices=(*totals.notices, CHAIN_ASSUMED))
    elif fit.withheld_bytes:
        totals = totals._replace(body_bytes=totals.body_bytes + fit.withheld_bytes)
    request = PricedRequest(
        session_digest=keys.digest,
        spelling=subject.spelling,
        host=profile.host,
        key=subject.key,
        policy=subject.policy,
        declared=_declared(subject, query.context_window or priced.context_window),
        totals=totals,
        pricing_state=priced.state,
        entries=None if base or prompt.chained else priced.entries,
        max_output=query.max_output
        or prompt.max_output_tokens
        or (base.max_output if base else None),
        thinking_budget=prompt.thinking_budget,
        tool_reserve=query.tool_reserve,
        chainable=prompt.chainable,
        checks_thinking_prefix=profile.checks_thinking_prefix,
        chain_name=chain_name(prompt.chain_id),
        compacted=fit.compacted,
        opening=fit.opening,
        labels=subject.tenant.spend.kept(query.labels),
        format=int(prompt.format or 0),
        streams_usage=profile.streams_usage,
        observing=subject.observing,
        outlook=fit.outlook if query.will_fit else None,
        call_mark=query.call_mark,
        answers=subject.answers,
    )
    assessment = assess(request, snapshot, time.time_ns())
    return Estimated(subject.model, priced, request, assessment, snapshot)


def assumed_chain(subject: Subject, snapshot: StoredSnapshot) -> Chain | None:
    """A harness that passes no `next_ticket` is taken to follow the session's last response.

    Another model is sent the same history, so the chain holds for it too.
    """
    prompt, chain = subject.prompt, snapshot.session.chain
    if not prompt.chained or subject.base or chain is None:
        return None
    known = chain.names[0]
    elsewhere = not prompt.chains_by_response and known and chain_name(prompt.chain_id) != known
    return chain if chain.key.generation == subject.query.generation and not elsewhere else None


def _facts_from(base: Ticket | None, priced: Priced) -> FitFacts:
    if base is None:
        return FitFacts()
    grown, added = priced.totals.local - base.local, priced.prompt.message_count
    return FitFacts(
        after_step(base.outlook, grown, added) if base.outlook else Outlook(), base.opening
    )


def _base_state(subject: Subject, chain: Chain | None) -> bytes | None:
    earlier = chain or subject.base
    return earlier.pricing_state if earlier else None


def _policy(tenant: Tenant, query: Query) -> Policy:
    policy, line = tenant.policy(query.policy), query.compact_at_tokens
    if line is None:
        return policy
    return replace(policy, compact_at_tokens=min(line, policy.compact_at_tokens or line))


def _host(query: Query, base: Ticket | None) -> str:
    host = query.host.strip()
    if not host:
        # An appended prompt goes to the same host, unless it spells the model in another way.
        return base.host if base and query.model in ("", base.spelling) else ""
    if not host.isprintable():
        raise InvalidInputError("host", "holds characters that cannot be printed")
    check_id("host", host)
    return host


def _declared(subject: Subject, chosen_size: int | None) -> Window:
    window = subject.model.window
    # A harness that compacts by hand must be able to show us its whole body.
    if not subject.query.will_fit:
        most = min(window.max_body_bytes or MAX_REQUEST_BYTES, MAX_REQUEST_BYTES)
        window = replace(window, max_body_bytes=most)
    return replace(window, size=chosen_size, source=WindowSource.REQUEST) if chosen_size else window


def _check_counts(query: Query) -> None:
    if query.context_window == 0:
        raise InvalidInputError("context_window", "must be above 0, or unset")
    if query.max_output == 0:
        raise InvalidInputError("max_output_tokens", "must be above 0, or unset")
    if query.compact_at_tokens == 0:
        raise InvalidInputError("compact_at_tokens", "must be above 0, or unset")


def _spelling(model: str) -> str:
    spelling = model.strip()
    if not spelling:
        raise InvalidInputError("model", "missing, and the prompt names none")
    if not spelling.isprintable():
        raise InvalidInputError("model", "holds characters that cannot be printed")
    check_id("model", spelling)
    return spelling
