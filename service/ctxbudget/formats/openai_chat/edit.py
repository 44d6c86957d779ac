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
    paths,
    without_blocks,
)
from ctxbudget.jsontext.shape import Object, tag_at

MEDIA_TYPES = ("image_url", "video_url", "audio_url", "document_url", "input_audio", "file")
_SIGNED_THINKING = ("reasoning_details", "thinking_blocks")
# Some hosts want one of these on every message of the assistant's.
_REASONING_KEYS = ("reasoning_content", "reasoning")


def is_forced(tool_choice: object) -> bool:
    if isinstance(tool_choice, dict):
        allowed = first(tool_choice.get("allowed_tools")) or tool_choice
        return allowed.get("mode") != "auto"
    return tool_choice not in (None, "auto", "none")


def _own_images(message: Object) -> list[Object]:
    """Ollama's stand beside the content. Each is wrapped, so that `user_message` knows it."""
    images = message.get("images")
    return [{"images": each} for each in images] if isinstance(images, list) else []


class ChatEditor(Editor):
    not_for_summaries = (
        *paths("n stop response_format prediction modalities audio logprobs top_logprobs grammar"),
        *paths("json_schema guided_json guided_choice guided_regex guided_grammar format"),
        *paths("structured_outputs web_search_options"),
        ("prompt_cache_options", "prewarm"),
    )
    tool_settings = paths(
        "tools tool_choice parallel_tool_calls functions function_call context_management"
    )
    system_settings = paths("documents")
    tuning = paths(
        "thinking thinking_budget reasoning reasoning_effort verbosity temperature top_p top_k "
        "frequency_penalty presence_penalty logit_bias seed"
    )

    def bridge(self, text: str, answers: list[Object]) -> Object:
        used = (key for key in _REASONING_KEYS if any(type(a.get(key)) is str for a in answers))
        return super().bridge(text, answers) | dict.fromkeys(used, text)

    def attachments(self, message: Object) -> list[Object]:
        return [*super().attachments(message), *_own_images(message)]

    def user_message(self, text: str, attachments: list[Object]) -> Object:
        images = [each["images"] for each in attachments if "images" in each]
        blocks = [each for each in attachments if "images" not in each]
        return super().user_message(text, blocks) | ({"images": images} if images else {})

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

    def undo_forced_call(self, fields: Fields) -> None:
        for choice in paths("tool_choice function_call"):
            if is_forced(fields.get(choice)):
                fields.remove(choice)

    def ask_for_usage(self, fields: Fields) -> None:
        fields.set(("stream_options", "include_usage"), True)

    def reply(self, event: Object) -> Reply:
        choice = first(event.get("choices")) or event  # Ollama's own API has no choices
        message = first(choice.get("message") or choice.get("delta"))
        calls_tool = bool(message.get("tool_calls") or message.get("function_call"))
        return Reply(joined_text(message.get("content")), calls_tool)
