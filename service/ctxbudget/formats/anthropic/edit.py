"""Editing a request, and reading the text of a response."""

from collections.abc import Iterator

from ctxbudget.core.fitting.texts import BRIDGE
from ctxbudget.formats.editing import (
    Editor,
    Fields,
    Path,
    Reply,
    first,
    joined_text,
    objects,
    paths,
    without_blocks,
)
from ctxbudget.jsontext.shape import Object, tag_at


def is_thinking(block: Object) -> bool:
    return tag_at(block, "type") in ("thinking", "redacted_thinking")


def is_media(block: Object) -> bool:
    source = tag_at(first(block.get("source")), "type")
    return tag_at(block, "type") in ("image", "document") and source not in ("text", "content")


class AnthropicEditor(Editor):
    not_for_summaries = (
        *paths("stop_sequences output_format thread compaction fallback_credit_token resumption"),
        ("output_config", "format"),
    )
    tool_settings = paths("tools tool_choice mcp_servers container context_management")
    system_settings = paths("system")
    tuning = paths("thinking output_config temperature top_p top_k")

    def is_media(self, block: Object) -> bool:
        return is_media(block)

    def results(self, message: Object) -> Iterator[tuple[Object, str]]:
        for block in objects(message.get("content")):
            if tag_at(block, "type") in ("tool_result", "mcp_tool_result"):
                yield block, "content"

    def strip_thinking(self, message: Object) -> Object:
        return without_blocks(message, is_thinking, self.text_block(BRIDGE))

    def output_path(self, fields: Fields, family: str) -> Path:
        return ("max_tokens",)

    def undo_forced_call(self, fields: Fields) -> None:
        if fields.get(("tool_choice", "type")) in ("any", "tool"):
            fields.set(("tool_choice",), {"type": "none"})

    def reply(self, event: Object) -> Reply:
        blocks = [*objects(event.get("content")), *objects(event.get("content_block"))]
        text = joined_text(blocks) + joined_text(event.get("delta") or None)
        return Reply(text, any(block.get("type") == "tool_use" for block in blocks))
