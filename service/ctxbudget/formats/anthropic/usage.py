"""Anthropic Messages. Cached tokens are outside `input_tokens`."""

from dataclasses import astuple, replace

from ctxbudget.core.usage import MAX_TOKENS, Report, TokenUsage
from ctxbudget.formats.usage_fields import (
    Json,
    any_above_zero,
    child,
    children,
    count,
    counts,
    type_of,
)

NAME = "Anthropic Messages"
USAGE_KEYS = frozenset({"cache_read_input_tokens", "cache_creation_input_tokens", "iterations"})

_INPUT_KEYS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_PROVIDER_RUN_BLOCKS = ("server_tool_use", "mcp_tool_use")
# These calls read a context other than the one that the conversation goes on with.
_SIDE_ITERATIONS = ("compaction", "advisor_message")


def is_envelope(event: Json) -> bool:
    return type_of(event).startswith(("message", "content_block_"))


def read(events: list[Json]) -> Report:
    merged: Json = {}
    ran_tools, edited = False, False
    for event in events:
        if type_of(event) == "message_start":
            merged = {}
        message = child(event, "message") or event
        merged = _merge(merged, counts(message, "usage"))
        for block in (child(event, "content_block"), *children(message, "content")):
            kind = type_of(block)
            ran_tools = ran_tools or kind in _PROVIDER_RUN_BLOCKS
            edited = edited or kind == "compaction"
        edited = edited or bool(child(message, "context_management").get("applied_edits"))
    if not merged:
        return Report(context_edited=edited)

    usage = _read_usage(merged)
    ran_tools = ran_tools or any_above_zero(child(merged, "server_tool_use"))
    return by_iterations(Report(usage, ran_tools, edited), merged)


def by_iterations(report: Report, usage: Json) -> Report:
    """The report with the input of the last model call, where `usage` lists Claude's calls.

    That is the size of the context. Gateways pass the list on beside totals that add it all up.
    """
    iterations = list(children(usage, "iterations"))
    if not iterations or report.usage is None:
        return report
    edited = report.context_edited or any(type_of(each) == "compaction" for each in iterations)
    calls = [_read_usage(each) for each in iterations if type_of(each) not in _SIDE_ITERATIONS]
    if not calls:
        return replace(report, context_edited=edited)
    output = min(sum(call.output_tokens for call in calls), MAX_TOKENS)
    if "prompt_tokens" not in usage:  # Anthropic's own total leaves the side calls out
        output = max(report.usage.output_tokens, calls[-1].output_tokens)
    reasoning = min(report.usage.reasoning_tokens, output)
    last = replace(calls[-1], output_tokens=output, reasoning_tokens=reasoning)
    return Report(last, context_edited=edited)


def sum_of_iterations(usage: Json) -> TokenUsage | None:
    """What all of Claude's calls took, the side calls too. None where `usage` lists none."""
    calls = [astuple(_read_usage(each)) for each in children(usage, "iterations")]
    if not calls:
        return None
    return TokenUsage(*(min(sum(part), MAX_TOKENS) for part in zip(*calls, strict=True)))


def _merge(earlier: Json, update: Json) -> Json:
    """A `message_delta` restates some totals. Gateways fill those that it lacks with zeros."""
    if not earlier:
        return update
    padding = () if count(update, *_INPUT_KEYS) else _INPUT_KEYS
    return earlier | {k: v for k, v in update.items() if v is not None and k not in padding}


def _read_usage(usage: Json) -> TokenUsage:
    output = count(usage, "output_tokens")
    return TokenUsage(
        count(usage, "input_tokens"),
        count(usage, "cache_read_input_tokens"),
        count(usage, "cache_creation_input_tokens"),
        output,
        min(count(child(usage, "output_tokens_details"), "thinking_tokens"), output),
    )
