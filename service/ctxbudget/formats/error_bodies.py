"""The error that stands in for the provider's answer when a budget refuses a call."""

import json

from ctxbudget.core.conversation import Format

# No SDK retries it.
PAYMENT_REQUIRED = 402


def payment_required(format: int, message: str) -> bytes:
    """A body from which the format's SDKs read the message. Most hosts use OpenAI's shape."""
    body: dict[str, object]
    if format == Format.ANTHROPIC_MESSAGES:
        body = {"type": "error", "error": {"type": "billing_error", "message": message}}
    elif format == Format.GEMINI:
        error = {"code": PAYMENT_REQUIRED, "message": message, "status": "FAILED_PRECONDITION"}
        body = {"error": error}
    elif format == Format.BEDROCK_CONVERSE:
        body = {"__type": "OverBudgetException", "message": message}
    else:
        kind = {"type": "insufficient_quota", "param": None, "code": "over_budget"}
        body = {"error": {"message": message, **kind}}
    return json.dumps(body).encode()
