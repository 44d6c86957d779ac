"""How a model call ended, read from what an SDK returned or raised. No SDK is imported."""

import json
import re
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ctxbudget_client._wire.json import comes_from, encode, is_object
from ctxbudget_client._wire.secrets import redacted
from ctxbudget_client.v1 import budget_pb2 as pb

# The body of an answer, its bare usage, or a failure.
Outcome = bytes | pb.TokenUsage | pb.ProviderError

# Usage comes at a stream's ends, and its middle could pass the service's message limit.
_EVENTS_PER_END = 2000
_MAX_ERROR_BYTES = 2**20


def outcome_of(response: Any) -> Outcome:
    """Raises TypeError, with advice, for something that is no provider's reply."""
    if isinstance(response, pb.TokenUsage | pb.ProviderError):
        return response
    if isinstance(response, BaseException):
        return _error_of(response)
    if isinstance(response, bytes | bytearray):
        return bytes(response)
    if isinstance(response, str):
        return response.encode(errors="replace")
    if (usage := _framework_usage(response)) is not None:
        return usage
    if response is None or is_object(response):
        return encode(response)
    if isinstance(response, list | tuple):
        events = Events()
        for event in response:
            events.add(event)
        return events.outcome()
    http = getattr(response, "http_response", response)  # an SDK's `with_raw_response`
    if isinstance(status := getattr(http, "status_code", None), int):
        with suppress(AttributeError, RuntimeError):  # a body that has not been read
            if isinstance(http.content, bytes):
                return http_outcome(status, http.content)
    raise TypeError(
        f"cannot record a {type(response).__name__}; pass the SDK's response or an HTTP "
        "body, or loop over session.record_stream(stream)"
    )


def http_outcome(status: int, body: bytes) -> Outcome:
    return body if status < 300 else pb.ProviderError(status=status, body=body[:_MAX_ERROR_BYTES])


def _framework_usage(response: Any) -> pb.TokenUsage | None:
    """LangChain and Pydantic AI restate every provider's usage, with the cache inside the input."""
    if comes_from(response, "langchain"):
        usage = getattr(response, "usage_metadata", None) or {}
        cache = usage.get("input_token_details") or {}
        prompt, output = usage.get("input_tokens"), usage.get("output_tokens")
        read, written = cache.get("cache_read"), cache.get("cache_creation")
        reasoning = (usage.get("output_token_details") or {}).get("reasoning")
    elif comes_from(response, "pydantic_ai."):
        usage = getattr(response, "usage", response)
        if type(usage).__name__ != "RequestUsage":
            raise TypeError(f"cannot record a {type(response).__name__}; record each ModelResponse")
        prompt, output = usage.input_tokens, usage.output_tokens
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        reasoning = usage.details.get("reasoning_tokens")
    else:
        return None
    return pb.TokenUsage(
        uncached_input_tokens=max(0, (prompt or 0) - (read or 0) - (written or 0)),
        cache_read_tokens=read or 0,
        cache_write_tokens=written or 0,
        output_tokens=output or 0,
        reasoning_tokens=reasoning or 0,
    )


def _error_of(error: BaseException) -> pb.ProviderError:
    response: Any = getattr(error, "response", None)
    statuses = [getattr(error, "status_code", 0), getattr(error, "code", 0)]
    statuses.append(getattr(response, "status_code", 0))
    if isinstance(response, Mapping):  # botocore
        statuses.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    status = next((each for each in statuses if isinstance(each, int) and 100 <= each < 600), 0)
    text = f"{type(error).__name__}: {error}"
    # An error inside a stream carries the response that began well, which must not be read.
    if status >= 400:
        with suppress(AttributeError, RuntimeError):  # no response, or one that was never read
            if isinstance(response.text, str) and response.text:
                text = response.text
    return pb.ProviderError(status=status, body=text.encode(errors="replace")[:_MAX_ERROR_BYTES])


def without_keys(outcome: Outcome, secrets: Iterable[str]) -> Outcome:
    if isinstance(outcome, pb.ProviderError):
        body = redacted(outcome.body, secrets, is_error=True)
        return pb.ProviderError(status=outcome.status, body=body)
    if isinstance(outcome, bytes):
        return redacted(outcome, secrets, is_error=False)
    return outcome


class Events:
    """A stream's events so far. `whole` keeps the middle too, which a summary's text is in."""

    def __init__(self, *, whole: bool = False) -> None:
        self._first: list[bytes] = []
        self._last: deque[bytes] = deque(maxlen=None if whole else _EVENTS_PER_END)
        self._usages: list[pb.TokenUsage] = []

    def __bool__(self) -> bool:
        return bool(self._first or self._usages)

    def add(self, event: object) -> None:
        if (usage := _framework_usage(event)) is not None:
            if usage.ByteSize():
                self._usages.append(usage)
        elif is_object(event):
            end = self._first if len(self._first) < _EVENTS_PER_END else self._last
            end.append(encode(event))
        else:
            raise TypeError(
                f"a stream must yield the SDK's events, not {type(event).__name__}; pass a raw "
                "HTTP body to record()"
            )

    def outcome(self) -> Outcome:
        if not self._usages:
            return b"\n".join([*self._first, *self._last])
        # LangChain's chunks each hold a part of the usage.
        names = pb.TokenUsage.DESCRIPTOR.fields_by_name
        totals = {name: sum(getattr(each, name) for each in self._usages) for name in names}
        return pb.TokenUsage(**totals)


_ANSWER_HOLDERS = ("choices", "candidates", "output", "message", "content", "parts")
_NOT_ANSWERS = ("thinking", "redacted_thinking", "reasoning")
_LENGTH_STOP = re.compile(
    rb'"(finish_reason|finishReason|stop_reason|stopReason|status)"\s*:\s*'
    rb'"(length|max_tokens|MAX_TOKENS|model_context_window_exceeded|incomplete)"'
)


def stopped_for_length(outcome: Outcome) -> bool:
    """Only the service can tell whether it was the window that cut such an answer off."""
    return isinstance(outcome, bytes) and bool(_LENGTH_STOP.search(outcome))


def holds_an_answer(outcome: Outcome) -> bool:
    """Whether a reply has text or a call for the agent. One that has neither may be an overflow."""
    if not isinstance(outcome, bytes):
        return isinstance(outcome, pb.TokenUsage)
    try:
        reply = json.loads(outcome)
    except ValueError:
        return bool(outcome.strip())  # a captured stream
    if not isinstance(reply, dict):
        return bool(reply)
    return not reply.get("error") and any(
        _is_answer(reply.get(key)) for key in _ANSWER_HOLDERS if key != "message"
    )


def _is_answer(part: object) -> bool:
    if isinstance(part, list):
        return any(map(_is_answer, part))
    if not isinstance(part, dict):
        return isinstance(part, str) and bool(part.strip())
    if part.get("type") in _NOT_ANSWERS or part.get("thought") or "reasoningContent" in part:
        return False
    if any(part.get(key) for key in ("tool_calls", "function_call", "refusal", "audio")):
        return True
    if inner := [part[key] for key in (*_ANSWER_HOLDERS, "text") if key in part]:
        return _is_answer(inner)
    # What is left is an empty choice or message, or a block of another kind: a call, an image.
    return not part.keys() & {"role", "index", "finishReason", "finish_reason"} and bool(part)
