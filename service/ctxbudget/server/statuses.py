"""The status that a caller gets for each expected failure."""

from grpc import StatusCode

from ctxbudget.core import errors
from ctxbudget.server.callers import PermissionDeniedError, UnauthenticatedError

_CODES: dict[type[BaseException], StatusCode] = {
    errors.InvalidInputError: StatusCode.INVALID_ARGUMENT,
    errors.StaleTicketError: StatusCode.FAILED_PRECONDITION,
    errors.UnknownVersionError: StatusCode.FAILED_PRECONDITION,
    errors.UnknownSessionError: StatusCode.NOT_FOUND,
    errors.StoreUnavailableError: StatusCode.UNAVAILABLE,
    errors.OverloadedError: StatusCode.UNAVAILABLE,
    errors.LimitExceededError: StatusCode.RESOURCE_EXHAUSTED,
    UnauthenticatedError: StatusCode.UNAUTHENTICATED,
    PermissionDeniedError: StatusCode.PERMISSION_DENIED,
}
# The store's own words name its addresses and its set-up, which are for the operator's log.
STORE_AWAY = (
    "the service is up, but its store (Redis) did not take this call; it is safe to retry, "
    "and the service's log has the cause"
)
_LONGEST_DETAILS = 1000


def status_of(error: Exception) -> tuple[StatusCode, str]:
    """The code and the details. An unexpected error is INTERNAL, and its words are left out."""
    code = next((_CODES[kind] for kind in type(error).__mro__ if kind in _CODES), None)
    if code is None:
        return StatusCode.INTERNAL, "internal error; the server's log has the stack"
    if isinstance(error, errors.StoreUnavailableError):
        return code, STORE_AWAY
    # gRPC sends details as a header, which has a size limit and takes no lone surrogate.
    return code, str(error).encode(errors="replace")[:_LONGEST_DETAILS].decode(errors="ignore")
