"""What the engine tells an observer, such as the server's metrics."""

from collections.abc import Sequence

from ctxbudget.core.fitting.edits import Remedy
from ctxbudget.engine.results import Decided, Recorded
from ctxbudget.tenants import TenantModel


class Events:
    """Ignores every event. A subclass's methods run on the event loop, so they must be quick."""

    def decided(self, tenant: str, decided: Decided) -> None:
        """A verdict was given."""

    def recorded(self, tenant: str, recorded: Recorded) -> None:
        """A report was stored. A repeated report is no event."""

    def fitted(self, tenant: str, model: TenantModel, remedies: Sequence[Remedy]) -> None:
        """Fit gave a rewritten request."""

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
