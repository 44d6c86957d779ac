"""Chat Completions and the many services that imitate it. Cached tokens are inside the prompt."""

from dataclasses import replace

from ctxbudget.core.usage import Report, TokenUsage
from ctxbudget.formats.anthropic.usage import by_iterations
from ctxbudget.formats.usage_fields import (
    Json,
    any_above_zero,
    cache_inside,
    child,
    children,
    count,
    counts,
    later,
)

NAME = "OpenAI Chat Completions"
USAGE_KEYS = frozenset({"prompt_tokens", "completion_tokens", "prompt_tokens_details"})

_TOOL_TALLIES = ("server_tool_use", "server_tool_use_details", "web_search_usage")


def is_envelope(event: Json) -> bool:
    return event.get("choices") is not None


def read(events: list[Json]) -> Report:
    usage, cumulative = None, False
    itemised: Json = {}
    total, ran_out = 0, False
    for event in events:
        # Groq and Moonshot put a stream's usage in places of their own.
        found = counts(event, "usage") or child(child(event, "x_groq"), "usage")
        for choice in children(event, "choices"):
            found = found or child(choice, "usage")
            ran_out = ran_out or choice.get("finish_reason") == "length"
            if (child(choice, "message") or child(choice, "delta")).get("executed_tools"):
                cumulative = True
        if found:
            usage, total = later(usage, read_usage(found)), count(found, "total_tokens") or total
            cumulative = cumulative or ran_tools(found) or _several_models(event)
            itemised = found if found.get("iterations") else itemised
    if (
        usage
        and ran_out
        and usage.prompt_tokens
        and total > usage.prompt_tokens + usage.output_tokens
    ):
        # Gemini's thinking shows in the total alone. Without it, this stop would look too early.
        output = total - usage.prompt_tokens
        reasoning = usage.reasoning_tokens + output - usage.output_tokens
        usage = replace(usage, output_tokens=output, reasoning_tokens=reasoning)
    return by_iterations(Report(usage, cumulative), itemised)


def read_usage(usage: Json) -> TokenUsage:
    """Reads the Responses API's names too, since gateways mix the two."""
    prompt = count(usage, "prompt_tokens", "input_tokens")
    output = count(usage, "completion_tokens", "output_tokens")
    total = count(usage, "total_tokens")
    inputs = counts(usage, "prompt_tokens_details") or counts(usage, "input_tokens_details")
    outputs = counts(usage, "completion_tokens_details") or counts(usage, "output_tokens_details")
    reasoning = count(outputs, "reasoning_tokens") or count(usage, "reasoning_tokens")
    if reasoning and total == prompt + output + reasoning:  # xAI counts it beside the output
        output += reasoning

    # Some gateways to Claude pass its counts on under these names without adding them up.
    read = count(usage, "cache_read_input_tokens")
    write = count(usage, "cache_creation_input_tokens")
    if read + write > prompt or (read + write and total == prompt + read + write + output):
        only_write_outside = read <= prompt and total == prompt + output
        uncached = prompt - read if only_write_outside else prompt
        return TokenUsage(uncached, read, write, output, min(reasoning, output))

    read = (
        count(inputs, "cached_tokens")
        or read
        or count(usage, "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens")
    )
    write = write or count(
        inputs, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens"
    )
    if total == prompt + read + write + output:  # the host's own sum puts the cache beside
        return TokenUsage(prompt, read, write, output, min(reasoning, output))
    return cache_inside(prompt, read, write, output, reasoning)


def ran_tools(usage: Json) -> bool:
    if usage.get("num_server_side_tools_used") or usage.get("num_sources_used"):
        return True
    return any(any_above_zero(child(usage, name)) for name in _TOOL_TALLIES if name in usage)


def _several_models(event: Json) -> bool:
    breakdown = child(event, "usage_breakdown") or child(child(event, "x_groq"), "usage_breakdown")
    return bool(breakdown) and len(list(children(breakdown, "models"))) > 1
