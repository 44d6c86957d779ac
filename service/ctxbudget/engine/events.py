"""What the engine tells an observer, such as the server's metrics."""

from collections.abc import Sequence
from enum import StrEnum, auto

from ctxbudget.core.fitting.edits import Remedy
from ctxbudget.core.fitting.kept import Recalled, Remembered
from ctxbudget.core.spend.budgets import Standing
from ctxbudget.core.spend.denials import Denial
from ctxbudget.core.spend.figures import Figures, Purpose
from ctxbudget.engine.results import Decided, Recorded, SummaryCost
from ctxbudget.tenants import TenantModel


class ViewUse(StrEnum):
    REUSED = auto()  # a request was fitted by a view that an earlier one had left
    PREPARED = auto()  # a summary was finished in the background
    APPLIED = auto()  # a summary that was waiting was needed, and used
    THROWN_AWAY = auto()  # a summary had to be replaced, as the history under it had changed


class Events:
    """Ignores every event. A subclass's methods run on the event loop, so they must be quick."""

    def decided(self, tenant: str, decided: Decided) -> None:
        """A verdict was given."""

    def recorded(self, tenant: str, recorded: Recorded) -> None:
        """A report was stored. A repeated report is no event."""

    def fitted(self, tenant: str, model: TenantModel, remedies: Sequence[Remedy]) -> None:
        """Fit applied these remedies to a request for the first time."""

    def observed(self, tenant: str, model: TenantModel, remedies: Sequence[Remedy]) -> None:
        """Fit would have applied these remedies, but was only to observe."""

    def summary_called(self, tenant: str, model: TenantModel, cost: SummaryCost) -> None:
        """Fit was told how a summary call ended."""

    def view_used(self, tenant: str, outcome: ViewUse) -> None:
        """Something became of a view."""

    def remembered(
        self, tenant: str, remembered: Remembered, window: int, searches: Sequence[Recalled]
    ) -> None:
        """Fit cut a request or searched what it had cut, and the request now holds this of it."""

    def limit_learned(
        self,
        tenant: str,
        session_digest: bytes,
        model: TenantModel,
        *,
        host: str,
        kind: str,
        limit: int,
        shared: bool,
    ) -> None:
        """A report taught a session a limit or, with `shared`, made it bind the whole tenant."""

    def charged(
        self, tenant: str, model: TenantModel, purpose: Purpose, call: Figures, session: Figures
    ) -> None:
        """A call was added to the ledger. `session` is all that its session has now spent."""

    def budgets_seen(self, tenant: str, standings: Sequence[Standing]) -> None:
        """The store told how these budgets stand."""

    def budget_denied(self, tenant: str, denial: Denial, *, refused: bool) -> None:
        """A budget did not allow a call, and refused it or only warned."""

    def reservations_expired(self, tenant: str, count: int) -> None:
        """Calls that had reserved were never reported."""

    def reports_dropped(self, tenant: str, count: int, *, by: str) -> None:
        """A "client" or the "service" gave up reports, whose spend the ledger will lack."""

    def past_max_sessions(self, tenant: str) -> None:
        """A session that the tenant's cap has no place for was served."""

    def learned_reset(self, tenant: str, model: TenantModel) -> None:
        """What the tenant had learned about a model was forgotten on request."""

    def session_deleted(self, tenant: str, session_digest: bytes) -> None:
        """A session was deleted on request. Deleting an unknown one is no event."""

    def waited_for_thread(self, tenant: str, seconds: float) -> None:
        """A job got its thread after this long, or its caller gave up."""

    def reader_failed(self, tenant: str, files: int) -> None:
        """A PDF reader crashed or was stopped on this many files, which got a typical price."""

    def store_failed(self, operation: str) -> None:
        """A "read" or a "write" failed."""

    def record_unreadable(self) -> None:
        """A stored record was damaged and was treated as absent, or is of an unknown version."""
