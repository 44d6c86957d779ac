"""What the engine answers, as plain data."""

from msgspec import Struct

from ctxbudget.core.assessment import Assessment, PricedRequest, Snapshot
from ctxbudget.core.learning import Outcome
from ctxbudget.core.stored.ticket import Ticket
from ctxbudget.core.usage import Report
from ctxbudget.core.verdicts.answers import Verdict
from ctxbudget.pricing import Priced
from ctxbudget.tenants import TenantModel


class StoredSnapshot(Snapshot, frozen=True, kw_only=True):
    """A snapshot, with what `Repository.keep_decision` must know about how it was read."""

    deletion_mark: bytes | None = None
    past_cap: bool = False  # as in `Ticket`


class Estimated(Struct, frozen=True):
    model: TenantModel
    priced: Priced
    request: PricedRequest
    assessment: Assessment
    snapshot: StoredSnapshot


class Decided(Estimated, frozen=True):
    verdict: Verdict


class Recorded(Struct, frozen=True):
    model: TenantModel
    ticket: Ticket
    report: Report
    outcome: Outcome
    next_ticket: bytes
    lesson: bytes = b""  # see `unstored`
