"""A stream's first events. Until one has content, a refusal may come, and can still be cured."""

from typing import Any

from ctxbudget_client._wire.json import encode
from ctxbudget_client.v1 import budget_pb2 as pb

# An opening is held back for no longer than this, counted from its first byte.
HOLD_SECONDS = 5.0

_PREAMBLE = frozenset(
    {"ping", "keepalive", "message_start"}
    | {"response.created", "response.queued", "response.in_progress"}
)


def is_preamble(event: Any) -> bool:
    """The event, as parsed JSON, says only that the stream has begun or is alive."""
    match event:
        case {"type": str(kind)}:
            return kind in _PREAMBLE
        case {"choices": list(choices)} if not (event.get("usage") or event.get("error")):
            return all(map(_has_only_a_role, choices))
    return False


def _has_only_a_role(choice: Any) -> bool:
    match choice:
        case {"delta": dict(delta)} if not choice.get("finish_reason"):
            return not any(value for key, value in delta.items() if key != "role")
    return False


def refusal_in(event: Any, status: int = 200) -> pb.ProviderError | None:
    """The error, where the event is one."""
    match event:
        case {"type": "response.failed", "response": {"error": error}}:
            return pb.ProviderError(status=status, body=encode({"error": error}))
        case dict() if event.get("error") or event.get("type") == "error":
            return pb.ProviderError(status=status, body=encode(event))
    return None
