"""What the ledger must know of a call, from its ticket or from its caller's own word."""

from typing import NamedTuple

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.spend.figures import Purpose
from ctxbudget.core.stored.ticket import Ticket
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.engine.keys import SessionKeys, check_id, check_labels, session_keys
from ctxbudget.engine.names import id_within_limits
from ctxbudget.engine.spend import places
from ctxbudget.tenants import Tenant, TenantModel

MAX_CALL_ID_BYTES = 64
UNNAMED_MODEL = "unknown"
BYTES_PER_TOKEN = 4


class UncheckedCall(NamedTuple):
    """The fields mean what they do in the proto."""

    id: str
    model: str
    host: str
    labels: dict[str, str]
    text_bytes: int = 0


class Call(NamedTuple):
    """A call that was sent to a provider."""

    session_id: str
    keys: SessionKeys
    identity: object  # tells it from the session's other calls
    model: TenantModel
    spelling: str
    host: str
    labels: dict[str, str]
    purpose: Purpose
    input_estimate: int = 0
    reservation_key: str = ""
    output_limit: int | None = None


def checked_call(
    tenant: Tenant,
    session_id: str,
    keys: SessionKeys,
    ticket: Ticket,
    model: TenantModel,
    purpose: Purpose,
) -> Call:
    reservation_key = ""
    if tenant.spend.budgets:
        request = (ticket.model, ticket.pricing_state, ticket.call_mark)
        reservation_key = places.reservation_key(tenant.name, keys.member, request)
    return Call(
        session_id=session_id,
        keys=keys,
        identity=(ticket.issued_ns, ticket.local),
        model=model,
        spelling=ticket.spelling,
        host=ticket.host,
        labels=ticket.labels,
        purpose=purpose,
        input_estimate=ticket.tokens,
        reservation_key=reservation_key,
        output_limit=ticket.granted_output,
    )


def unchecked_call(tenant: Tenant, session_id: str, sent: UncheckedCall, purpose: Purpose) -> Call:
    """Raises InvalidInputError for a field that cannot be used."""
    check_id("session_id", session_id)
    check_labels(sent.labels)
    if not 0 < len(sent.id.encode()) <= MAX_CALL_ID_BYTES:
        cause = f"missing, or longer than the limit of {MAX_CALL_ID_BYTES} bytes"
        raise InvalidInputError("unchecked.id", cause)
    # A name that Decide would refuse may be the very reason that the call went unchecked.
    spelling = id_within_limits(sent.model.strip() or UNNAMED_MODEL)
    host = id_within_limits(sent.host.strip())
    keys, model = session_keys(tenant.name, session_id), tenant.model(spelling, host)
    estimate = min(sent.text_bytes // BYTES_PER_TOKEN, MAX_TOKENS)
    return Call(session_id, keys, sent.id, model, spelling, host, sent.labels, purpose, estimate)
