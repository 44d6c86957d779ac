"""Editing a request, and reading the text of a response."""

from collections.abc import Iterator

from ctxbudget.core.fitting.texts import BRIDGE
from ctxbudget.formats.anthropic import edit as anthropic
from ctxbudget.formats.editing import (
    Editor,
    Fields,
    Path,
    Reply,
    first,
    joined_text,
    without_blocks,
)
from ctxbudget.jsontext.shape import Object, tag_at

MEDIA_TYPES = ("image_url", "video_url", "audio_url", "document_url", "input_audio", "file")
_SIGNED_THINKING = ("reasoning_details", "thinking_blocks")
_NOT_FOR_SUMMARIES = (
    "stream stream_options n stop response_format prediction modalities audio logprobs "
    "top_logprobs grammar json_schema guided_json guided_choice guided_regex guided_grammar "
    "structured_outputs web_search_options format"
)
_ONLY_FOR_THE_CACHE = (
    "tools tool_choice parallel_tool_calls functions function_call documents thinking "
    "thinking_budget context_management"
)


class ChatEditor(Editor):
    not_for_summaries = tuple((key,) for key in _NOT_FOR_SUMMARIES.split())
    only_for_the_cache = tuple((key,) for key in _ONLY_FOR_THE_CACHE.split())

    def is_media(self, block: Object) -> bool:
        return tag_at(block, "type") in MEDIA_TYPES or anthropic.is_media(block)

    def results(self, message: Object) -> Iterator[tuple[Object, str]]:
        if tag_at(message, "role") in ("tool", "function"):
            yield message, "content"

    def remove_media(self, message: Object, count: int, note: str) -> int:
        images = message.get("images")  # Ollama's, and those that a model made on OpenRouter
        if images and isinstance(images, list):
            message["images"], count = images[count:], max(0, count - len(images))
            if isinstance(content := message.get("content") or "", str):
                message["content"] = f"{content}\n{note}".lstrip()
        return super().remove_media(message, count, note)

    def strip_thinking(self, message: Object) -> Object:
        kept = {key: value for key, value in message.items() if key not in _SIGNED_THINKING}
        if len(kept) < len(message) and not (kept.get("content") or kept.get("tool_calls")):
            kept["content"] = BRIDGE
        return without_blocks(kept, anthropic.is_thinking, self.text_block(BRIDGE))

    def output_path(self, fields: Fields, family: str) -> Path:
        if fields.get(("options",)) is not None:
            return ("options", "num_predict")  # Ollama's own API
        # OpenAI's reasoning models refuse the older name, and many other hosts ignore the newer.
        return ("max_completion_tokens" if family == "openai" else "max_tokens",)

    def forbid_calls(self, fields: Fields) -> None:
        for tools, choice in (("tools", "tool_choice"), ("functions", "function_call")):
            if fields.get((tools,)):
                fields.set((choice,), "none")

    def mark_for_cache(self, message: Object) -> None:
        anthropic.AnthropicEditor().mark_for_cache(message)  # gateways pass Claude's markers on

    def reply(self, event: Object) -> Reply:
        choice = first(event.get("choices")) or event  # Ollama's own API has no choices
        message = first(choice.get("message") or choice.get("delta"))
        calls_tool = bool(message.get("tool_calls") or message.get("function_call"))
        return Reply(joined_text(message.get("content")), calls_tool)
