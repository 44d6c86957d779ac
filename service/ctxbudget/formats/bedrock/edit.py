"""Editing a request, and reading the text of a response."""

from collections.abc import Iterator

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting.texts import BRIDGE
from ctxbudget.formats.editing import (
    Editor,
    Fields,
    Path,
    Reply,
    first,
    joined_text,
    objects,
    without_blocks,
)
from ctxbudget.jsontext.shape import Object

_MODEL_FIELDS = "additionalModelRequestFields"


class BedrockEditor(Editor):
    not_for_summaries = (
        ("inferenceConfig", "stopSequences"),
        ("outputConfig", "textFormat"),
        (_MODEL_FIELDS, "output_format"),
        (_MODEL_FIELDS, "output_config", "format"),
    )
    only_for_the_cache = (
        ("system",),
        ("toolConfig",),
        (_MODEL_FIELDS, "thinking"),
        (_MODEL_FIELDS, "context_management"),
    )

    def text_message(self, role: Role, text: str) -> Object:
        return {"role": role.name.lower(), "content": [self.text_block(text)]}

    def text_block(self, text: str) -> Object:
        return {"text": text}

    def is_media(self, block: Object) -> bool:
        return not block.keys().isdisjoint(("image", "document", "audio", "video"))

    def results(self, message: Object) -> Iterator[tuple[Object, str]]:
        for block in objects(message.get("content")):
            result = first(block.get("toolResult"))
            # Any other type is the result of a tool that the provider ran, in a form of its own.
            if result and result.get("type") in (None, "tool_result"):
                yield result, "content"

    def strip_thinking(self, message: Object) -> Object:
        return without_blocks(message, lambda b: "reasoningContent" in b, self.text_block(BRIDGE))

    def output_path(self, fields: Fields, family: str) -> Path:
        return ("inferenceConfig", "maxTokens")

    def forbid_calls(self, fields: Fields) -> None:
        # Converse has no way to forbid calls, and needs the tools beside a history that has some.
        if fields.get(("toolConfig", "toolChoice", "auto")) is None:
            fields.remove(("toolConfig", "toolChoice"))

    def mark_for_cache(self, message: Object) -> None:
        content = message.get("content")
        if isinstance(content, list) and "cachePoint" not in first(content[-1:]):
            content.append({"cachePoint": {"type": "default"}})

    def reply(self, event: Object) -> Reply:
        blocks = [
            *objects(first(first(event.get("output")).get("message")).get("content")),
            first(first(event.get("contentBlockStart")).get("start")),
            first(first(event.get("contentBlockDelta")).get("delta")),
        ]
        return Reply(joined_text(blocks), any("toolUse" in block for block in blocks))
