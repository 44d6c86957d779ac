"""From a priced request and what is stored about its session, to its count, lines and ticket.

Theory of operation. Pricing gives a request's size in our own tokens. The rest of an answer
follows from that price and from a snapshot of the store, in this order:

1. The window is the declared one, moved by the limits learned from this host (`limits`).
2. The count is the price, corrected by the provider's last report (`measure`).
3. The policy draws its lines in that window (`policy.draw_budget`).
4. The ticket records all of this, so that the provider's next report can be held against it.

The verdict is a separate step (`verdicts`), as Estimate gives none.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core import learning
from ctxbudget.core.counting import plausibility
from ctxbudget.core.counting.measure import Measurement, measure
from ctxbudget.core.decision import Decision
from ctxbudget.core.limits import ranges, sharing, standing, windows
from ctxbudget.core.policy import (
    Budget,
    Partition,
    Policy,
    Window,
    WindowSource,
    draw_budget,
    hard_limit_of,
    over_budget,
)
from ctxbudget.core.priced import Breakdown, Notice, PricedMessage, Totals
from ctxbudget.core.stored.envelope import wrap
from ctxbudget.core.stored.state import (
    AnchorKey,
    HostKey,
    Rejection,
    Session,
    Source,
    TenantModelState,
)
from ctxbudget.core.stored.ticket import Outlook, Ticket
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.core.verdicts.answers import Sending, VerdictInput
from ctxbudget.core.verdicts.compactions import Compaction, last_compaction
from ctxbudget.core.verdicts.output import allowed_output
from ctxbudget.core.verdicts.sending import input_limit

UNKNOWN_MODEL = Notice(
    "UNKNOWN_MODEL",
    "This model's window is not known, so the default is assumed. Pass context_window, or map the "
    "model in the tenant's config.",
)
STORE_AWAY_REMEMBERED = Notice(
    "STORE_UNAVAILABLE",
    "Degraded: the store did not answer, so the last state that this replica read was used.",
)
STORE_AWAY = Notice(
    "STORE_UNAVAILABLE", "Degraded: the store did not answer, so no anchor was used."
)
STORE_NOT_WRITABLE = Notice(
    "STORE_UNAVAILABLE", "Degraded: the store takes no writes, so the anchor may be out of date."
)
PAST_MAX_SESSIONS = Notice(
    "MAX_SESSIONS",
    "The tenant has its limit of live sessions. This one is served and charged, but is not listed, "
    "and is forgotten after ten idle minutes.",
)


class Snapshot(Struct, frozen=True, kw_only=True):
    """What the store holds about a session when one of its requests is measured."""

    session: Session = Session()
    shared: TenantModelState = TenantModelState()
    last: Decision | None = None
    fresh: bool = True  # False: the store is away, and this is what the replica last read
    writable: bool = True
    past_cap: bool = False  # as in `Ticket`


class PricedRequest(Struct, frozen=True, kw_only=True):
    """All that is known of a request before the store is read."""

    session_digest: bytes
    spelling: str  # the model as the caller named it
    host: str
    key: AnchorKey
    policy: Policy
    declared: Window
    totals: Totals
    pricing_state: bytes
    # Lists the messages. None where part of the history is not in this prompt.
    entries: Callable[[], Sequence[PricedMessage]] | None
    max_output: int | None
    thinking_budget: int | None
    tool_reserve: int | None
    chainable: bool
    checks_thinking_prefix: bool = False
    chain_name: int = 0
    compacted: bool = False  # the caller says that it has just compacted this prompt
    opening: int = 0  # as in `Ticket`
    labels: dict[str, str] = {}  # as in `Ticket`
    format: int = 0  # the wire format; 0 for a neutral conversation
    streams_usage: bool = False  # the host's streams hold their usage unasked
    observing: bool = False
    outlook: Outlook | None = None  # set where the caller leaves its cuts to Fit
    call_mark: int = 0  # as in `Ticket`, like the next
    answers: int = 1


class Assessment(Struct, frozen=True, kw_only=True):
    key: AnchorKey
    measurement: Measurement
    breakdown: Breakdown
    budget: Budget
    over_budget: tuple[Partition, ...]
    notices: tuple[Notice, ...]
    degraded: bool
    issued: Ticket
    facts: VerdictInput
    streams_usage: bool = False

    @property
    def ticket(self) -> bytes:
        return wrap(self.issued)

    @property
    def cut_at(self) -> int:
        """The count at which history is cut, by Fit or by a harness that compacts by hand."""
        return max(1, input_limit(self.facts)) if self.facts.sending else self.budget.compact_at

    @property
    def pressure(self) -> float:
        return self.measurement.tokens / self.cut_at


def assess(request: PricedRequest, snapshot: Snapshot, now_ns: int) -> Assessment:
    """Everything in an answer but the verdict. It is pure, and its cost is O(1)."""
    policy, key, totals = request.policy, request.key, request.totals
    session, shared = snapshot.session, snapshot.shared
    host = HostKey(key.model, request.host, request.declared.size)
    evidence = ranges.evidence_of(session, host, shared.reset_ns, now_ns)
    learned = ranges.in_force(evidence) + sharing.binding(shared, evidence, now_ns)
    window = firm = request.declared
    if learned:
        window, firm = windows.learned_windows(window, learned)
    last_refusal = standing.standing_refusal(session, host, shared.reset_ns)
    refusal = last_refusal if last_refusal and last_refusal.key == key else None

    measurement = measure(policy, key, totals, session, shared, refusal, request.host)
    if not snapshot.fresh:
        measurement = replace(measurement, rejection=Rejection.STORE_UNAVAILABLE)
    max_output = min(request.max_output, MAX_TOKENS) if request.max_output else None
    budget, notices = draw_budget(policy, window, max_output, request.tool_reserve)
    notices += totals.notices + _session_notices(session, key, window) + _model_notices(window)
    if snapshot.past_cap:
        notices += (PAST_MAX_SESSIONS,)
    store_notices = _store_notices(snapshot, measurement)

    sending, certain = None, window
    if request.outlook is not None:
        certain, firm = window.without_guesses(), firm.without_guesses()
        sending = Sending(
            total_limit=certain.total_limit,
            hard_limit=budget.hard_limit if certain is window else hard_limit_of(policy, certain),
            line=budget.compact_at if policy.compact_early else policy.compact_at_tokens,
            outlook=request.outlook,
        )
    facts = VerdictInput(
        measurement=measurement,
        budget=budget,
        totals=totals,
        entries=request.entries,
        firm=firm,
        firm_hard_limit=budget.hard_limit if firm is window else hard_limit_of(policy, firm),
        # A request that names no output was refused for the provider's default one.
        max_output=max_output or (last_refusal.output_tokens if last_refusal else None),
        output_cap=certain.output_cap,
        cautious_output=last_refusal.cautious_output if last_refusal else None,
        thinking_budget=request.thinking_budget,
        checks_thinking_prefix=request.checks_thinking_prefix,
        summary_tokens=policy.summary_tokens,
        refused=bool(refusal and refusal.blames_input and measurement.local >= refusal.local),
        refused_part=standing.standing_part(session, key, totals.local, totals.body_bytes),
        compaction=_compaction(request, snapshot),
        may_have_compacted=not snapshot.fresh and key.generation > 0,
        sending=sending,
    )
    breakdown = measurement.breakdown(totals.breakdown)
    return Assessment(
        key=key,
        measurement=measurement,
        breakdown=breakdown,
        budget=budget,
        over_budget=over_budget(policy, window.size, breakdown),
        notices=notices + store_notices,
        degraded=bool(store_notices),
        issued=_ticket(request, snapshot, facts, window, now_ns),
        facts=facts,
        streams_usage=request.streams_usage,
    )


def _compaction(request: PricedRequest, snapshot: Snapshot) -> Compaction:
    if request.compacted:
        return Compaction(request.totals.local, rounds=1)
    previous = snapshot.last.as_previous() if snapshot.last else None
    return last_compaction(snapshot.session, previous, request.key.generation, request.totals)


def _ticket(
    request: PricedRequest, snapshot: Snapshot, facts: VerdictInput, window: Window, now_ns: int
) -> Ticket:
    key, totals, measurement = request.key, request.totals, facts.measurement
    return Ticket(
        session=request.session_digest,
        model=key.model,
        spelling=request.spelling,
        generation=key.generation,
        estimator=key.estimator,
        version=snapshot.session.version if snapshot.fresh else None,
        issued_ns=now_ns,
        local=measurement.local,
        unseen=min(totals.unseen, MAX_TOKENS),
        tokens=measurement.tokens,
        upper_bound=measurement.upper_bound,
        source=measurement.source,
        ratio=measurement.ratio,
        declared_window=request.declared.size,
        window=facts.budget.total_limit,
        max_output=min(request.max_output, MAX_TOKENS) if request.max_output else None,
        compacted_to=min(facts.compaction.left, MAX_TOKENS),
        managed=totals.managed,
        plausibility=request.policy.plausibility,
        calibration=request.policy.calibration,
        chainable=request.chainable,
        pricing_state=request.pricing_state,
        host=request.host,
        granted_output=_granted_output(request, facts, window),
        usable=facts.budget.usable,
        body_bytes=min(totals.body_bytes, MAX_TOKENS),
        images=min(totals.images, MAX_TOKENS),
        approximated=min(totals.approximated, MAX_TOKENS),
        has_user_turn=totals.has_user_turn,
        chain_name=request.chain_name,
        has_tools=totals.breakdown.tool_schemas > 0,
        window_is_guess=window.is_guess,
        opening=request.opening,
        labels=request.labels,
        past_cap=snapshot.past_cap,
        outlook=request.outlook,
        call_mark=request.call_mark,
        answers=request.answers,
    )


def _granted_output(request: PricedRequest, facts: VerdictInput, window: Window) -> int | None:
    """The output that the request asks for when it is sent."""
    if not facts.max_output:
        return None
    if request.observing or (window.is_guess and facts.measurement.tokens >= window.size):
        return facts.max_output  # whoever sends this has not let us lower anything
    return allowed_output(facts, least=1)


def _model_notices(window: Window) -> tuple[Notice, ...]:
    if window.source is WindowSource.CATALOGUE and window.borrowed_from:
        message = (
            f"This model is not listed, so it is taken to have the limits of "
            f"{window.borrowed_from}. Pass context_window, or map the model in the tenant's config."
        )
        return (Notice(UNKNOWN_MODEL.code, message),)
    return (UNKNOWN_MODEL,) if window.source is WindowSource.DEFAULT else ()


def _store_notices(snapshot: Snapshot, measurement: Measurement) -> tuple[Notice, ...]:
    if not snapshot.fresh:
        remembered = measurement.source is not Source.ESTIMATED and not measurement.borrowed
        return (STORE_AWAY_REMEMBERED if remembered else STORE_AWAY,)
    return () if snapshot.writable else (STORE_NOT_WRITABLE,)


def _session_notices(session: Session, key: AnchorKey, window: Window) -> tuple[Notice, ...]:
    if session.suspect and session.suspect.key == key:
        return (plausibility.notice_for(session.suspect),)
    return (
        (plausibility.TRUNCATION_SUSPECTED,)
        if window.truncates_at
        else learning.usage_notices(session)
    )
