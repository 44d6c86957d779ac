"""Why a response ended. The formats differ in where they say it, but hardly in the words."""

from ctxbudget.core.usage import Stop
from ctxbudget.formats.usage_fields import Json, children, type_of

_STOPS = {
    "length": Stop.LENGTH,
    "max_tokens": Stop.LENGTH,
    "max_output_tokens": Stop.LENGTH,
    "model_context_window_exceeded": Stop.CONTEXT_WINDOW,
    "context_window_exceeded": Stop.CONTEXT_WINDOW,
    "model_length": Stop.CONTEXT_WINDOW,  # Mistral
}
_REASON_KEYS = frozenset(
    {"finish_reason", "finishReason", "native_finish_reason", "stop_reason", "stopReason"}
    | {"done_reason", "reason"}
)
# A reason stands in an event, or in something that these lead to.
_HOLDER_KEYS = frozenset(
    {"response", "response_metadata", "incomplete_details", "delta", "message", "messageStop"}
    | {"choices", "candidates", "provider_specific_fields"}
)
_DEEPEST_HOLDER = 2
# The provider withheld the answer, and any text is an apology or a fragment.
_WITHHELD = frozenset(
    {"refusal", "content_filter", "content_filtered", "guardrail_intervened", "error"}
    | {"safety", "recitation", "blocklist", "prohibited_content", "spii"}
)
# The model chose to end. Every host has words of its own for the ways in which it could not.
_ENDED = frozenset({"stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "end"})
_LAST_EVENTS = ("response.completed", "response.done", "message_stop")


def read_stop(events: list[Json]) -> Stop:
    """A gateway may give its own word beside the provider's, and the more exact one wins."""
    stops = {_STOPS.get(reason) for reason in _reasons(events)}
    return next((s for s in (Stop.CONTEXT_WINDOW, Stop.LENGTH) if s in stops), Stop.ORDINARY)


def has_stopped(events: list[Json]) -> bool:
    return bool(_reasons(events))


def broke_off(events: list[Json], body: bytes) -> bool:
    """Whether an answer seems to have ended early. Only a stream has to say that it is whole."""
    if reasons := list(filter(None, _reasons(events))):
        return _ENDED.isdisjoint(reasons)
    is_a_stream = len(events) > 1 or body.lstrip().startswith((b"data:", b"event:"))
    is_closed = body.rstrip().endswith(b"[DONE]") or any(type_of(e) in _LAST_EVENTS for e in events)
    return is_a_stream and not is_closed


def was_withheld(events: list[Json]) -> bool:
    return not _WITHHELD.isdisjoint(_reasons(events))


def _reasons(events: list[Json]) -> list[str]:
    reasons: list[str] = []
    for event in events:
        _gather(event, reasons, depth=0)
    return reasons


def _gather(holder: Json, reasons: list[str], depth: int) -> None:
    for key, value in holder.items():
        if key in _REASON_KEYS:
            if type(value) is str:
                reasons.append(value.lower())
        elif key in _HOLDER_KEYS and depth < _DEEPEST_HOLDER:
            for each in (value,) if type(value) is dict else children(holder, key):
                _gather(each, reasons, depth + 1)
