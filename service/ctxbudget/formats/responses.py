"""A provider's response, whole or streamed, to the usage that it reports.

The format decides whether cached tokens are inside the input count. A body of another format
would therefore be miscounted, and is refused.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from ctxbudget.core.usage import Failure, Report, Stop
from ctxbudget.failures import ErrorPattern, read_failure
from ctxbudget.formats.detection import detect_other_response, formats_with_messages
from ctxbudget.formats.extras import read_extras, read_stated_total
from ctxbudget.formats.interface import REGISTERED, by_id
from ctxbudget.formats.other_apis import INTERACTIONS
from ctxbudget.formats.other_usage import is_langchain_message, read_langchain, with_other_usage
from ctxbudget.formats.stops import read_stop
from ctxbudget.formats.streams import read_events
from ctxbudget.formats.uncounted import is_unfinished, uncounted_bytes
from ctxbudget.formats.usage_fields import Json, child, children, invalid, type_of

_WRAPPER_KEYS = frozenset({"data", "kwargs", "chunk", "event", "type", "id", "retry", "lc"})


def read_response(format: int, body: bytes, patterns: Sequence[ErrorPattern] = ()) -> Report:
    """Raises InvalidInputError for a body that is malformed or evidently of another format."""
    wire_format = by_id(format, "provider_response.format")
    reader, by_chain = wire_format.usage, bool(wire_format.chain_paths)
    events, messages, failure = [], [], None
    for event in read_events(body):
        event = _unwrapped(event)
        if is_langchain_message(event):
            messages.append(event)
            continue
        if "total_input_tokens" in child(child(event, "interaction") or event, "usage"):
            raise invalid(f"it looks like {INTERACTIONS}, which the service does not read")
        enveloped = reader.is_envelope(event)
        if error := _error_in(event, enveloped):
            failure = _read_error(error, patterns)
            if not enveloped:
                continue
        if not enveloped and _is_bare_usage(event):
            event = {"usage": event}
        if other := detect_other_response(event, reader):
            raise invalid(f"it looks like {other.NAME}, but the format says {reader.NAME}")
        if not enveloped and "usage" not in event and formats_with_messages(event):
            raise invalid("it looks like a request, not a response")
        events.append(event)
    report = read_langchain(messages) if messages else with_other_usage(reader.read(events), events)
    if (stop := read_stop(messages or events)) is not Stop.ORDINARY:
        report = replace(report, stop=stop)
    if report.usage:
        extras = read_extras(events, report.usage)
        report = replace(report, extras=extras, stated_total=read_stated_total(events))
    if any(map(reader.is_envelope, events)):
        uncounted, unfinished = uncounted_bytes(report, events, body), is_unfinished(report, events)
        if uncounted or unfinished:
            report = replace(report, uncounted_bytes=uncounted, unfinished=unfinished)
    if failure is None:
        return _with_chain_facts(report, events) if by_chain else report
    # A stream can break after the prompt was counted, and that count still holds.
    if report.usage and report.usage.prompt_tokens:
        return replace(report, failure=failure)
    return Report(failure=failure, uncounted_bytes=report.uncounted_bytes)


def _with_chain_facts(report: Report, events: list[Json]) -> Report:
    """What a request that continues this response at the provider needs to be priced."""
    response_id, replaced = "", False
    for event in events:
        response = child(event, "response") or child(event, "message") or event
        if type(found := response.get("id")) is str and "usage" in response:
            response_id = found
        if report.context_edited:
            streamed = (child(event, "item"), child(event, "content_block"))
            parts = (*streamed, *children(response, "output"), *children(response, "content"))
            replaced = replaced or any(type_of(part) == "compaction" for part in parts)
    return replace(report, response_id=response_id, history_replaced=replaced)


def _unwrapped(event: Json) -> Json:
    """OpenAI's stream helpers, Mistral's SDK and LangChain's serialisers each add a wrapper."""
    if event.keys() <= _WRAPPER_KEYS:
        return child(event, "data") or child(event, "kwargs") or child(event, "chunk") or event
    return child(event, "chunk") or event


def _is_bare_usage(event: Json) -> bool:
    keys = event.keys()
    return "input_tokens" in keys or any(f.usage.USAGE_KEYS & keys for f in REGISTERED.values())


def _error_in(event: Json, enveloped: bool) -> object:
    """Only the error's own part, since generated text must not be mistaken for its message."""
    if error := event.get("error") or child(event, "response").get("error"):
        return error
    if child(event, "base_resp").get("status_code"):  # MiniMax, with HTTP 200
        return event["base_resp"]
    if enveloped:
        return next((c["error"] for c in children(event, "choices") if c.get("error")), None)
    is_error = (
        type_of(event) == "error"
        or event.get("object") == "error"
        or type(event.get("message", event.get("Message"))) is str
        or event.get("detail")
        or event.get("errors")
        or any(key.endswith("Exception") and value for key, value in event.items())
    )
    return event if is_error else None


def _read_error(error: object, patterns: Sequence[ErrorPattern]) -> Failure:
    try:
        text = json.dumps(error, ensure_ascii=False)
    except (RecursionError, ValueError):
        raise invalid("its error is nested too deeply") from None
    return read_failure(0, text.encode("utf-8", "replace"), patterns)
