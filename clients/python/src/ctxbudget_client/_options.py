"""The options that `session`, `http_client` and `transport` all take."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from ctxbudget_client._types import Event
from ctxbudget_client.v1 import budget_pb2 as pb

OnEvent = Callable[[Event], object]


class SessionOptions(TypedDict, total=False):
    """`Client.session` documents them."""

    model: str | None
    host: str | None
    policy: str | None
    context_window: int | None
    max_output_tokens: int | None
    tool_reserve_tokens: int | None
    compact_at_tokens: int | None
    labels: Mapping[str, str] | None
    summaries: bool
    summary_model: str | None
    summary_timeout: float
    background_summaries: bool | None
    shorten_user_messages: bool
    observe: bool
    on_event: OnEvent | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The same, with their defaults."""

    model: str | None = None
    host: str | None = None
    policy: str | None = None
    context_window: int | None = None
    max_output_tokens: int | None = None
    tool_reserve_tokens: int | None = None
    compact_at_tokens: int | None = None
    labels: Mapping[str, str] | None = None
    summaries: bool = True
    summary_model: str | None = None
    summary_timeout: float = 300.0
    background_summaries: bool | None = None  # on for the HTTP layer, and off for `send`
    shorten_user_messages: bool = False
    observe: bool = False
    on_event: OnEvent | None = None

    def check(self) -> None:
        """Refuses a bad value now, and not at some later step."""
        pb.FitRequest(**self.for_decide(), **self.for_fit_only())
        if not 0 < self.summary_timeout < math.inf:
            raise ValueError("summary_timeout must be a number of seconds above 0")

    def for_decide(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "host": self.host,
            "policy": self.policy,
            "context_window": self.context_window,
            "max_output_tokens": self.max_output_tokens,
            "tool_reserve_tokens": self.tool_reserve_tokens,
            "compact_at_tokens": self.compact_at_tokens,
            "labels": self.labels,
            "observe": self.observe,
        }

    def for_fit_only(self) -> dict[str, Any]:
        return {
            "no_summaries": not self.summaries,
            "summary_model": self.summary_model,
            "shorten_user_messages": self.shorten_user_messages,
        }

    def bearing_on_fit(self) -> str:
        """What was fitted under some of these must not stand in under others."""
        return repr(self.for_decide() | self.for_fit_only() | {"labels": None})
