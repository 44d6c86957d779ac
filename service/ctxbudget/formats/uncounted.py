"""The output of an answer whose usage never came. The provider bills it all the same."""

import re

from ctxbudget.core.usage import Report
from ctxbudget.formats import event_stream
from ctxbudget.formats.stops import has_stopped
from ctxbudget.formats.usage_fields import Json, child, type_of

_VALUE = rb'"\s*+:\s*+"((?:[^"\\]++|\\.)*+)"'
_WRITTEN = re.compile(
    rb'"(?:content|text|arguments|partial_json|input|thinking|reasoning(?:_content)?)' + _VALUE
)
# A Responses stream says everything again, as each part, item and response ends.
_WRITTEN_ONCE = re.compile(rb'"delta' + _VALUE)
_UNDER_WAY = ("queued", "in_progress")


def is_unfinished(report: Report, events: list[Json]) -> bool:
    """Whether the provider goes on writing. In background mode it does so with no reader."""
    if report.usage and report.usage.output_tokens:
        return False
    if len(events) == 1 and events[0].get("status") in _UNDER_WAY:
        return True
    states = [state for event in events if (state := child(event, "response"))]
    return bool(states and states[-1].get("background") and states[-1].get("status") in _UNDER_WAY)


def uncounted_bytes(report: Report, events: list[Json], body: bytes) -> int:
    """The size of the text that the model wrote, or 0 where the usage has counted it."""
    if report.usage and _is_final(report.usage.output_tokens, events):
        return 0
    if event_stream.is_event_stream(body):
        body = event_stream.to_json_lines(body)
    repeats = any(type_of(event).startswith("response.") for event in events)
    pieces = (_WRITTEN_ONCE if repeats else _WRITTEN).finditer(body)
    return sum(piece.end(1) - piece.start(1) for piece in pieces)


def _is_final(output_tokens: int, events: list[Json]) -> bool:
    """Anthropic and Gemini give a usage from a stream's start, with little or no output in it."""
    if not output_tokens:
        return has_stopped(events)
    only_opened = type_of(events[0]) == "message_start" and not has_stopped(events)
    return not only_opened or any(child(event, "usage") for event in events)
