"""The refusal itself, which a session keeps until a later request succeeds.

A limit is not enough: our count may be too low, and the same prompt would then be sent again.
"""

from msgspec.structs import replace

from ctxbudget.core.limits.lessons import Refused
from ctxbudget.core.stored.state import (
    AnchorKey,
    Culprit,
    HostKey,
    PartRefusal,
    Refusal,
    Session,
)
from ctxbudget.core.usage import Clue, Failure

CULPRITS = {Clue.ONE_MEDIA: Culprit.MEDIA, Clue.ONE_TEXT: Culprit.TEXT}


def standing_refusal(session: Session, host: HostKey, reset_ns: int) -> Refusal | None:
    """The refusal of this model on this host, of whichever generation."""
    refusal = session.refusal
    if refusal is None or refusal.order.issued_ns <= reset_ns:
        return None
    key = HostKey(refusal.key.model, refusal.host, refusal.declared_window)
    return refusal if key == host else None


def standing_part(
    session: Session, key: AnchorKey, local: int, body_bytes: int
) -> PartRefusal | None:
    part = session.part_refusal
    if part and part.key == key and local >= part.local and body_bytes >= part.body_bytes:
        return part
    return None


def with_refusal(
    refused: Refused, input_tokens: int | None, output: int | None, cautious: int | None = None
) -> Session:
    """`output` is given where it is to blame, and the input is not."""
    session, _, ticket, order, _ = refused
    anchor = session.anchor(ticket.model, ticket.generation)
    overtaken = anchor and anchor.order > order and anchor.point.local >= ticket.local
    if overtaken or (session.refusal and session.refusal.order > order):
        return session
    refusal = Refusal(
        key=ticket.key,
        declared_window=ticket.declared_window,
        local=ticket.local,
        order=order,
        blames_input=output is None,
        input_tokens=input_tokens,
        output_tokens=output,
        host=ticket.host,
        cautious_output=cautious,
    )
    return replace(session, refusal=refusal)


def with_part(refused: Refused, failure: Failure) -> Session:
    ticket = refused.ticket
    part = PartRefusal(
        key=ticket.key,
        culprit=CULPRITS.get(failure.clue, Culprit.THINKING),
        issued_ns=ticket.issued_ns,
        local=ticket.local,
        body_bytes=ticket.body_bytes,
        message_index=failure.message_index,
        limit=failure.part_limit,
    )
    return replace(refused.session, part_refusal=part)
