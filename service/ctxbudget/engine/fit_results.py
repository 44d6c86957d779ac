"""What Fit answers, as plain data."""

from enum import IntEnum

from msgspec import Struct

from ctxbudget.core.fitting.edits import Remedy
from ctxbudget.core.verdicts.answers import Verdict
from ctxbudget.engine.results import Estimated


class FitStatus(IntEnum):
    FITS = 1
    SUMMARY_NEEDED = 2
    SUMMARY_UNAVAILABLE = 3
    CANNOT_FIT = 4


class Fitted(Struct, frozen=True, kw_only=True):
    """The fields mean what they do in FitResponse."""

    status: FitStatus
    generation: int
    estimated: Estimated
    verdict: Verdict
    body: bytes = b""
    origins: list[int] = []
    remedies: tuple[Remedy, ...] = ()
    summary_request: bytes = b""
    continuation: bytes = b""
