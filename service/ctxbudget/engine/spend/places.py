"""Where a tenant's ledger is kept, and for how long. All of it is in one Cluster slot.

Callers' text enters a key only as a digest. A row's name, which is stored in it, holds the text.
"""

from base64 import urlsafe_b64encode
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from ctxbudget.core.spend.budgets import LABEL, SESSION, TENANT, Period
from ctxbudget.core.spend.figures import Purpose
from ctxbudget.core.spend.settings import SpendSettings
from ctxbudget.store.ledger import Entry, Place
from ctxbudget.tenants import Tenant

DAY_SECONDS = 86_400
# An account outlasts any month without a call. One under a lifetime budget outlasts a year.
MONTH_SECONDS = 32 * DAY_SECONDS
LIFETIME_SECONDS = 400 * DAY_SECONDS
# Far longer than a client goes on repeating a report.
LEAST_RECEIPT_SECONDS = 3_600


class RowName(NamedTuple):
    """It is stored as a JSON array, so new fields go at the end."""

    model: str
    purpose: Purpose
    labels: dict[str, str]
    session: str = ""


def digest(*parts: object, length: int = 16) -> str:
    hashed = blake2b(repr(parts).encode(), digest_size=15).digest()
    return urlsafe_b64encode(hashed).decode()[:length]


@lru_cache(maxsize=1024)
def ledger_key(tenant: str) -> str:
    return f"ctxbudget:{{{quote(tenant, safe='')}}}:spend"


def ranking_key(tenant: str) -> str:
    return f"{ledger_key(tenant)}:top"


def day_register(tenant: str, day: int, *, by_session: bool) -> str:
    return f"{ledger_key(tenant)}:{'sessions' if by_session else 'day'}:{day}"


def tenant_account_key(tenant: str) -> str:
    return f"{ledger_key(tenant)}:all"


def session_account_key(tenant: str, member: str) -> str:
    return f"{ledger_key(tenant)}:{member}"


def reservation_key(tenant: str, member: str, request: tuple[str, bytes, int]) -> str:
    """`request` is its model, its pricing state and its `Query.call_mark`.

    A request that is asked about twice under one mark is reserved for once.
    """
    return f"{ledger_key(tenant)}:call:{digest(member, *request)}"


class Terms(NamedTuple):
    """All of a tenant that its places depend on, in a form that a cache can take."""

    tenant: str
    settings: SpendSettings
    session_seconds: int
    live_seconds: int


def terms_of(tenant: Tenant) -> Terms:
    return Terms(tenant.name, tenant.spend, tenant.session_ttl_seconds, tenant.live_seconds)


def scopes(labels: dict[str, str]) -> list[str]:
    """The `per` of the budgets that would limit each of a call's accounts."""
    return [SESSION, TENANT, *(LABEL + name for name in labels)]


def accounts(terms: Terms, member: str, labels: dict[str, str]) -> dict[str, Place]:
    """A call's accounts, by their `scopes`."""
    tenant, settings = terms.tenant, terms.settings
    session_seconds = terms.session_seconds
    if any(budget.per == SESSION for budget in settings.budgets):
        session_seconds = max(session_seconds, settings.ledger.session_days * DAY_SECONDS)
    places = {
        SESSION: Place(session_account_key(tenant, member), session_seconds),
        TENANT: Place(tenant_account_key(tenant), LIFETIME_SECONDS),
    }
    for name, value in labels.items():
        register = f"{ledger_key(tenant)}:label:{digest(name, length=8)}"
        periods = [budget.period for budget in settings.budgets if budget.label == name]
        seconds = LIFETIME_SECONDS if Period.LIFETIME in periods else MONTH_SECONDS
        key, cap = f"{register}:{digest(value)}", settings.ledger.max_label_values
        places[LABEL + name] = Place(key, seconds, register, cap)
    return places


@lru_cache(maxsize=1024)
def entry(
    terms: Terms,
    day: int,
    session_id: str,
    member: str,
    model: str,
    purpose: Purpose,
    labels: tuple[tuple[str, str], ...],
) -> Entry:
    """It is the same for most of a session's calls."""
    tenant, ledger = terms.tenant, terms.settings.ledger

    def row(name: RowName, days: int, cap: int) -> tuple[Place, str]:
        register = day_register(tenant, day, by_session=bool(name.session))
        text = msgspec.json.encode(name).decode()
        return Place(f"{register}:{digest(text)}", days * DAY_SECONDS, register, cap), text

    name = RowName(model, purpose, dict(labels))
    receipts_key = f"{session_account_key(tenant, member)}:receipts"
    return Entry(
        accounts=tuple(accounts(terms, member, name.labels).values()),
        rows=(
            row(name, ledger.days, ledger.max_rows),
            row(name._replace(session=session_id), ledger.session_days, ledger.max_session_rows),
        ),
        receipts=Place(receipts_key, max(terms.session_seconds, LEAST_RECEIPT_SECONDS)),
        ranking=Place(ranking_key(tenant), terms.live_seconds),
        member=member,
    )
