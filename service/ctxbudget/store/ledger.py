"""The contract of a store's ledger: accounts, reservations against them, and rows of totals.

Each call is atomic, and may be repeated. All the keys of one call are in one Cluster slot.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ctxbudget.core.spend.budgets import Balance, Period, Today
from ctxbudget.core.spend.figures import Amount, Figures

RECEIPT_LENGTH = 10  # at most
# As many as a client can have waiting to be delivered.
MAX_RECEIPTS = 1024
# A session makes one call at a time, so its next reservation suggests that the last was abandoned.
# That one does not count against it, and counts against others only this much longer.
SUPERSEDED_SECONDS = 30
OVERFLOW = "overflow"


class Place(NamedTuple):
    """Where an account or a row is kept, and for how many seconds after its last change.

    Where callers choose how many there are, it is listed in a register of at most `cap`. Those that
    find the register full share one place. A listed key is the register's, a colon and a word.
    """

    key: str
    ttl: float
    register: str = ""
    cap: int = 0


def overflow_key(register: str) -> str:
    return f"{register}:{OVERFLOW}"


class Ceiling(NamedTuple):
    period: Period
    unit: str  # a field of Amount
    limit: float


class Reservation(NamedTuple):
    key: str  # a reservation replaces the one under the same key
    owner: str  # only the call that made it may revise it
    amount: Amount
    ttl: float
    today: Today
    accounts: Sequence[tuple[Place, Sequence[Ceiling]]]
    # Where its session notes its latest reservation. Empty for one that supersedes none.
    latest_key: str = ""


class Reserved(NamedTuple):
    granted: bool
    balances: list[Balance]  # by account; `reserved` leaves out this one and what it supersedes
    expired: int = 0  # how many others were found to have expired
    # Where it was refused: the seconds left to the reservation in its way that has most.
    longest_left: float = 0


class Entry(NamedTuple):
    """Everywhere that a session's call is written down."""

    accounts: Sequence[Place]  # the session's own is the first
    rows: Sequence[tuple[Place, str]]  # each with its name
    receipts: Place
    # The session index that ranks by `figures.weight`, and the session's name in it.
    ranking: Place
    member: str


class Charge(NamedTuple):
    entry: Entry
    today: Today
    receipt: str  # the charge is a repeat if one of the session's receipts begins with this
    figures: Figures | None  # None only ends the reservation
    reservation_key: str = ""


class Ledger(Protocol):
    async def reserve(self, reservation: Reservation) -> Reserved:
        """Set the amount aside in every account, if that passes no ceiling."""

    async def revise(self, reservation: Reservation) -> None:
        """Change the amount of its owner's reservation, if that still stands. Zero ends it."""

    async def settle(self, charge: Charge) -> list[Balance] | None:
        """End the reservation and add the figures, durably. None if nothing was added."""

    async def balances(self, keys: Sequence[str]) -> list[Balance]:
        """As they were last written, so `reserved` may include what has expired since."""

    async def rows(self, register: str) -> list[tuple[str, Figures]]:
        """The rows that a register lists, by name. The one that the rest share is OVERFLOW."""
