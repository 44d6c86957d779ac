"""What a provider bills beyond the usage that sizes the context, or at rates of its own."""

from ctxbudget.core.usage import MAX_TOKENS, Extras, TokenUsage
from ctxbudget.formats.anthropic.usage import sum_of_iterations
from ctxbudget.formats.usage_fields import Json, child, children, type_of

_LONGEST_WORD = 32
_STANDARD = ("default", "standard", "auto", "on_demand")
_TOTALS = ("total_tokens", "totalTokens", "totalTokenCount", "total_token_count")
_NONE = Extras()


def read_extras(events: list[Json], counted: TokenUsage) -> Extras | None:
    """`counted` is the usage that was read from these events. None if that tells it all."""
    usage: Json = {}
    tier, searches = "", 0
    for event in events:
        response, found = _response_and_usage(event)
        if found:
            usage = usage | {key: value for key, value in found.items() if value is not None}
            tier = _word(response, "service_tier") or tier
            if "output" in response:
                calls = children(response, "output")
                searches = sum(type_of(each) == "web_search_call" for each in calls)
    if not usage:
        return None
    extras = Extras(
        billed=_billed(usage, counted),
        cache_write_1h=_written_for_an_hour(usage) if counted.cache_write_tokens else 0,
        input_audio=_number(child(usage, "prompt_tokens_details"), "audio_tokens"),
        output_audio=_number(child(usage, "completion_tokens_details"), "audio_tokens"),
        web_searches=_number(child(usage, "server_tool_use"), "web_search_requests") or searches,
        service_tier=tier or _word(usage, "service_tier"),
        speed=_word(usage, "speed"),
    )
    if "promptTokensDetails" in usage:  # Gemini
        cached_audio = _of_kind(usage, "cache", "AUDIO")
        extras = extras._replace(
            input_audio=max(0, _of_kind(usage, "prompt", "AUDIO") - cached_audio),
            cache_audio_read=cached_audio,
            output_audio=_of_kind(usage, "candidates", "AUDIO"),
            output_image=_of_kind(usage, "candidates", "IMAGE"),
        )
    return None if extras == _NONE else extras


def read_stated_total(events: list[Json]) -> int:
    """The provider's own sum of input and output, or 0."""
    for event in reversed(events):
        _, usage = _response_and_usage(event)
        if usage and (total := max(_number(usage, name) for name in _TOTALS)):
            return total
    return 0


def _response_and_usage(event: Json) -> tuple[Json, Json]:
    response = child(event, "response") or child(event, "message") or event
    return response, (
        child(response, "usage")
        or child(response, "usageMetadata")
        or child(response, "usage_metadata")
        or child(child(event, "metadata"), "usage")
    )


def _written_for_an_hour(usage: Json) -> int:
    by_anthropic = _number(child(usage, "cache_creation"), "ephemeral_1h_input_tokens")
    return by_anthropic or _listed(usage, "cacheDetails", "ttl", "1h", "inputTokens")


def _billed(usage: Json, counted: TokenUsage) -> TokenUsage | None:
    if "iterations" in usage and (every_call := sum_of_iterations(usage)):
        return every_call
    # Gemini counts what its own tools read apart. Through its Chat Completions endpoint, its
    # thinking shows in the total alone.
    read = _number(usage, "toolUsePromptTokenCount") or _number(
        usage, "tool_use_prompt_token_count"
    )
    thought = 0
    if counted.prompt_tokens and "prompt_tokens" in usage:
        thought = _number(usage, "total_tokens") - counted.prompt_tokens - counted.output_tokens
    if not read and thought <= 0:
        return None
    return TokenUsage(
        min(counted.uncached_input_tokens + read, MAX_TOKENS),
        counted.cache_read_tokens,
        counted.cache_write_tokens,
        counted.output_tokens + max(0, thought),
        counted.reasoning_tokens + max(0, thought),
    )


def _number(parent: Json, name: str) -> int:
    """Unlike a count of the context, a broken one of these is no reason to refuse the report."""
    value = parent.get(name)
    return min(value, MAX_TOKENS) if type(value) is int and value > 0 else 0


def _word(parent: Json, name: str) -> str:
    value = parent.get(name)
    return value[:_LONGEST_WORD] if type(value) is str and value not in _STANDARD else ""


def _listed(usage: Json, list_name: str, key: str, wanted: str, count_name: str) -> int:
    matching = (each for each in children(usage, list_name) if each.get(key) == wanted)
    return sum(_number(each, count_name) for each in matching)


def _of_kind(usage: Json, part: str, modality: str) -> int:
    return _listed(usage, f"{part}TokensDetails", "modality", modality, "tokenCount")
