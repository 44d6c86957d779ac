"""Editing a request, and reading the text of a response."""

from collections.abc import Iterator
from hashlib import blake2b

from ctxbudget.core.conversation import Role
from ctxbudget.formats.editing import (
    ONE_PIXEL,
    Editor,
    Fields,
    Path,
    Reply,
    Rewrite,
    first,
    joined_text,
    objects,
    paths,
)
from ctxbudget.formats.openai_chat.edit import MEDIA_TYPES, is_forced
from ctxbudget.jsontext.shape import Object, tag_at

# The items whose id may be left out. Every other call must have one.
_OPTIONAL_ID = frozenset(
    {"message", "function_call", "custom_tool_call", "shell_call", "apply_patch_call"}
    | {"tool_search_call"}
)


class ResponsesEditor(Editor):
    not_for_summaries = (
        *paths("background background_options"),
        ("text", "format"),
        ("prompt_cache_options", "prewarm"),
    )
    tool_settings = paths("tools tool_choice parallel_tool_calls max_tool_calls context_management")
    system_settings = paths("prompt")
    tuning = paths("reasoning include text temperature top_p top_logprobs")
    truncation = (("truncation",), "auto")

    def text_message(self, role: Role, text: str) -> Object:
        # OpenAI lets the type be left out, but llama-server does not.
        return {"type": "message", **super().text_message(role, text)}

    def text_block(self, text: str) -> Object:
        return {"type": "input_text", "text": text}

    def is_media(self, block: Object) -> bool:
        return tag_at(block, "type") in ("input_image", "input_file", *MEDIA_TYPES)

    def results(self, message: Object) -> Iterator[tuple[Object, str]]:
        kind, output = tag_at(message, "type"), message.get("output")
        if kind == "shell_call_output":
            for command in objects(output):
                yield from ((command, key) for key in ("stdout", "stderr") if command.get(key))
        elif kind.endswith(("_call_output", "mcp_call")) and isinstance(output, str | list):
            yield message, "output"

    def rewrite_results(self, message: Object, rewrite: Rewrite) -> None:
        output = message.get("output")
        if tag_at(message, "type") == "computer_call_output" or not isinstance(output, dict):
            return super().rewrite_results(message, rewrite)
        # Some servers take any JSON value as a result.
        boxed = {**message, "output": [output]}
        super().rewrite_results(boxed, rewrite)
        if boxed["output"] != [output]:
            message["output"] = boxed["output"]
        return None

    def remove_media(self, message: Object, count: int, note: str) -> int:
        if tag_at(message, "type") != "computer_call_output":
            return super().remove_media(message, count, note)
        # It must stay a screenshot, even where the one that goes was only a link.
        pixel = f"data:image/png;base64,{ONE_PIXEL}"
        message["output"] = {"type": "computer_screenshot", "image_url": pixel}
        return count - 1

    def strip_thinking(self, message: Object) -> Object | None:
        kind = tag_at(message, "type")
        if kind == "reasoning":
            return None
        # By an item's id, the provider would look for the reasoning that led to it.
        if kind in _OPTIONAL_ID or message.get("role") == "assistant":
            return {key: value for key, value in message.items() if key != "id"}
        if kind.endswith("_call") and (old := tag_at(message, "id")):
            unknown = blake2b(old.encode(), digest_size=24).hexdigest()
            return message | {"id": f"{old.partition('_')[0]}_{unknown}"}
        return message

    def output_path(self, fields: Fields, family: str) -> Path:
        return ("max_output_tokens",)

    def undo_forced_call(self, fields: Fields) -> None:
        if is_forced(fields.get(("tool_choice",))):
            fields.remove(("tool_choice",))

    def remove_system_prompt(self, fields: Fields, stand_in: str) -> None:
        super().remove_system_prompt(fields, stand_in)
        if fields.get(("instructions",)) is not None:
            fields.set(("instructions",), stand_in)

    def mark_for_cache(self, message: Object, marker: Object) -> None:
        if message.get("role") != "assistant":  # only input can be marked
            super().mark_for_cache(message, marker)

    def reply(self, event: Object) -> Reply:
        # A stream gives each finished item once, in this event, and may repeat it at the end.
        done = (
            [first(event.get("item"))] if event.get("type") == "response.output_item.done" else []
        )
        items = done or objects(event.get("output"))
        said = (item.get("content") for item in items if item.get("type", "message") == "message")
        calls_tool = any(tag_at(item, "type").endswith("_call") for item in items)
        return Reply("".join(map(joined_text, said)), calls_tool)
