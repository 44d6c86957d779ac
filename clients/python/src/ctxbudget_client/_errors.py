"""What the client raises."""

import re
from datetime import UTC, datetime

from grpc import StatusCode

from ctxbudget_client.v1 import budget_pb2 as pb

_ADVICE = {
    StatusCode.UNAUTHENTICATED: "Set CTXBUDGET_API_KEY to a key that the server knows.",
    StatusCode.UNAVAILABLE: "Check that it runs, and CTXBUDGET_ADDRESS and the TLS settings.",
    StatusCode.DEADLINE_EXCEEDED: "Check that it runs, or raise the client's timeout.",
}
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\d[\d,.]*""")


class ServiceError(Exception):
    """A call failed. `code` is its gRPC status."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


class UnavailableError(ServiceError):
    """The service gave no answer within the timeout, retries included."""


class StoreAwayError(UnavailableError):
    """A replica answered, but its store did not. It holds a report's charge until that is back."""


class RateLimitError(ServiceError):
    """The tenant stayed over its request rate for as long as the timeout allowed waiting."""


class OverBudgetError(Exception):
    """`send` made no call, because one of the tenant's budgets has no room for it.

    Attributes:
        budget: Which one, such as "50,000,000 tokens a day for the tenant".
        resets_at: When it has room again. None for a budget that never resets.
        status: 402, which the HTTP layer would have answered.
        body: That answer's JSON, in the provider's own shape for errors.
    """

    def __init__(self, refusal: pb.BudgetRefusal) -> None:
        super().__init__(refusal)
        milliseconds = refusal.resets_at_unix_ms
        self.budget = refusal.budget
        self.resets_at = datetime.fromtimestamp(milliseconds / 1000, UTC) if milliseconds else None
        self.status = refusal.error.status
        self.body = refusal.error.body.decode()

    def __str__(self) -> str:
        until = f" until {self.resets_at:%Y-%m-%d %H:%M} UTC" if self.resets_at else ""
        return f"the budget of {self.budget} has no room for this call{until}"


class UnusableClientError(RuntimeError):
    """The client is closed, or was carried into a process or event loop where it cannot work."""


def kind_of(message: str) -> str:
    """What is the same in two failures of one kind: the words, less numbers and quoted text."""
    return _PARTICULARS.sub("", message)


def failure(
    address: str, code: StatusCode, details: str | None, *, store_away: bool = False
) -> ServiceError:
    unanswered = (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED)
    message = f"ctxbudget at {address}: {code.name}: {details}."
    if store_away:
        return StoreAwayError(code, message)  # the server's words hold their own advice
    message += f" {_ADVICE.get(code, '')}"
    return (UnavailableError if code in unanswered else ServiceError)(code, message.rstrip())
