"""The proxy's own errors, in the shape that the caller's SDK can read."""

import json
from typing import Any

from ctxbudget_client._types import Format

_ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
_GOOGLE_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
}


class RefusedError(Exception):
    """The proxy answers in the provider's place. The message never quotes the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def error_body(format: Format | None, status: int, message: str) -> dict[str, Any]:
    """With no format it is OpenAI's shape, which most other APIs follow."""
    message = f"ctxbudget-proxy: {message}"
    kind = _ANTHROPIC_TYPES.get(status, "api_error")
    match format:
        case Format.ANTHROPIC_MESSAGES:
            return {"type": "error", "error": {"type": kind, "message": message}}
        case Format.GEMINI:
            name = _GOOGLE_STATUSES.get(status, "UNAVAILABLE")
            return {"error": {"code": status, "message": message, "status": name}}
        case Format.BEDROCK_CONVERSE:
            return {"message": message}
        case _:
            kind = "server_error" if status >= 500 else "invalid_request_error"
            return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def error_event(format: Format, status: int, body: bytes) -> bytes:
    """An error's body as a stream's event, for a caller who has already been told 200."""
    try:
        said = json.loads(body)
    except ValueError:
        said = None
    if not (isinstance(said, dict) and isinstance(said.get("error"), dict)):
        quoted = body[:1000].decode(errors="replace")
        said = error_body(format, status, f"the upstream answered {status}: {quoted}")
    if format is Format.ANTHROPIC_MESSAGES:
        return b"event: error\ndata: %b\n\n" % json.dumps(said | {"type": "error"}).encode()
    if format is Format.OPENAI_RESPONSES:
        # The API has the fields at the top of the event, and OpenAI's SDKs look under "error".
        event = said["error"] | said | {"type": "error", "sequence_number": 0}
        return b"event: error\ndata: %b\n\n" % json.dumps(event).encode()
    return b"data: %b\n\n" % json.dumps(said).encode()
