"""What the rules for limits are given, and what they give back."""

from typing import NamedTuple

from ctxbudget.core.stored.state import (
    HostEvidence,
    Limit,
    Session,
    TicketOrder,
)
from ctxbudget.core.stored.ticket import Ticket


class Refused(NamedTuple):
    """One refused request, and what was known when its report came."""

    session: Session
    evidence: HostEvidence
    ticket: Ticket
    order: TicketOrder
    now_ns: int


class Lesson(NamedTuple):
    session: Session
    evidence: HostEvidence
    curable: bool = False  # deciding again may help
    known: Limit | None = None  # a limit that was not guessed, for the tenant's record
