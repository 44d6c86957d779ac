"""What the engine answers, as plain data."""

from msgspec import Struct

from ctxbudget.core.assessment import Assessment, PricedRequest, Snapshot
from ctxbudget.core.fitting.setbacks import Setback
from ctxbudget.core.learning import Outcome
from ctxbudget.core.stored.ticket import Ticket
from ctxbudget.core.usage import Report, TokenUsage
from ctxbudget.core.verdicts.answers import Verdict
from ctxbudget.pricing import Priced
from ctxbudget.tenants import TenantModel


class StoredSnapshot(Snapshot, frozen=True, kw_only=True):
    """A snapshot, with what `Repository.keep_decision` must know about how it was read."""

    deletion_mark: bytes | None = None


class Estimated(Struct, frozen=True):
    model: TenantModel
    priced: Priced
    request: PricedRequest
    assessment: Assessment
    snapshot: StoredSnapshot


class Decided(Estimated, frozen=True):
    verdict: Verdict


class SummaryCost(Struct, frozen=True):
    """One summary call, as the proto describes it."""

    model: str
    usage: TokenUsage
    prepared: bool
    failure: Setback | None

    @property
    def explanation(self) -> str:
        call = "A summary call in the background" if self.prepared else "A summary call"
        usage = self.usage
        cost = f"{usage.prompt_tokens:,} input tokens ({usage.cache_read_tokens:,} cached)"
        failed = f", and gave no summary ({self.failure})" if self.failure else ""
        return f"{call} took {cost} and {usage.output_tokens:,} of output{failed}."


class Recorded(Struct, frozen=True):
    model: TenantModel
    ticket: Ticket
    report: Report
    outcome: Outcome
    next_ticket: bytes
    lesson: bytes = b""  # see `unstored`
