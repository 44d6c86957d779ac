"""What Fit is asked beyond a `Query`, and what it answers. The proto explains each field."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from ctxbudget.core.fitting.edits import Remedy
from ctxbudget.core.fitting.forms import Streaming
from ctxbudget.core.verdicts.answers import Verdict
from ctxbudget.engine.queries import ProviderError, ProviderResponse
from ctxbudget.engine.results import Estimated, SummaryCost

# None stands for a call that the caller gave up.
SummaryAnswer = ProviderResponse | ProviderError | None


class Naming(IntEnum):
    GIVEN = 0
    MADE_UP = 1
    PROPOSED = 2


class HeldView(NamedTuple):
    name: str
    sealed: bytes


class Abilities(Struct, frozen=True, kw_only=True):
    caller_id: str = ""
    parallel: bool = False
    background: bool = False
    summary_under_way: bool = False
    streaming: Streaming = Streaming.NEVER


class FitOptions(Struct, frozen=True, kw_only=True):
    continuation: bytes = b""
    answers: Sequence[SummaryAnswer] = ()
    summaries: bool = True
    views: Sequence[HeldView] = ()
    naming: Naming = Naming.GIVEN
    abilities: Abilities = Abilities()
    summary_model: str = ""
    shorten_user_messages: bool = False
    withheld_bytes: int = 0


class FitStatus(IntEnum):
    FITS = 1
    SUMMARY_NEEDED = 2
    SUMMARY_UNAVAILABLE = 3
    CANNOT_FIT = 4
    WAIT = 5
    OVER_BUDGET = 6
    PREPARED = 7


class SummaryCall(NamedTuple):
    body: bytes
    streamed: bool
    model: str


class Fitted(Struct, frozen=True, kw_only=True):
    status: FitStatus
    session_id: str
    generation: int
    estimated: Estimated
    verdict: Verdict
    body: bytes | None = None  # None where the request is to go as it came, or not at all
    origins: Sequence[int] = ()
    remedies: tuple[Remedy, ...] = ()
    observed: tuple[Remedy, ...] = ()
    views: Sequence[HeldView] = ()
    summary_calls: Sequence[SummaryCall] = ()
    summary_costs: Sequence[SummaryCost] = ()
    continuation: bytes = b""
    wait_ms: int = 0
