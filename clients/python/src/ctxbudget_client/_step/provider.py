"""The way to the model, as a step sees it: a function of the harness's, or an HTTP transport."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ctxbudget_client._waiting import Steps
from ctxbudget_client._wire.outcomes import Outcome
from ctxbudget_client.v1 import budget_pb2 as pb


@dataclass(kw_only=True)
class Reply:
    """How the provider answered one call."""

    value: Any = None  # for the harness
    error: Exception | None = None  # to raise in its place
    outcome: Outcome | None = None  # None for a live stream, which is reported when it ends
    remedies: tuple[str, ...] = ()  # the names of those that the request had

    @property
    def refusal(self) -> pb.ProviderError | None:
        return self.outcome if isinstance(self.outcome, pb.ProviderError) else None

    def deliver(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class StreamWatch(NamedTuple):
    """What a provider does with a reply that turns out to be a stream."""

    report: Callable[[Outcome], None]  # call it when the stream ends, breaks or is left
    hide_usage: bool  # the chunk with the usage was our idea, and the harness does not expect it


class Provider(Protocol):
    """Neither `ask` nor `summarise` raises an Exception: a failure is a Reply too."""

    # Whose summaries these are. When it closes, those under way are given up.
    owner: object

    def abilities(self) -> pb.Abilities: ...

    def ask(self, request: Any, watch: StreamWatch) -> Steps[Reply]: ...

    def summarise(self, request: Any, call: pb.SummaryCall) -> Steps[Reply]:
        """The reply is read to its end."""

    def refuse(self, refusal: pb.BudgetRefusal) -> Reply:
        """What the harness gets for a call that a budget has no room for."""

    def waits_for_summary(self) -> None:
        """Is told that the answer will be a while."""
