"""Editing a request, and reading the text of a response."""

from collections.abc import Callable, Iterator

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting.texts import BRIDGE
from ctxbudget.formats.editing import (
    Editor,
    Fields,
    Path,
    Reply,
    first,
    joined_text,
    json_object,
    objects,
    paths,
    without_blocks,
)
from ctxbudget.jsontext.decoding import compact
from ctxbudget.jsontext.shape import Object

_MODEL_FIELDS = "additionalModelRequestFields"


class BedrockEditor(Editor):
    not_for_summaries = (
        ("inferenceConfig", "stopSequences"),
        ("outputConfig", "textFormat"),
        (_MODEL_FIELDS, "output_config", "format"),
        *paths("output_format compaction fallback_credit_token resumption", _MODEL_FIELDS),
    )
    tool_settings = (("toolConfig",), *paths("tools tool_choice context_management", _MODEL_FIELDS))
    system_settings = paths("system")
    tuning = (*paths("temperature topP", "inferenceConfig"), (_MODEL_FIELDS,), ("outputConfig",))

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

    def result_as_text(self, blocks: list[object]) -> tuple[str, Callable[[str], Object]]:
        """A result that is one JSON object stays one."""

        def write(text: str) -> Object:
            value = json_object(text)
            return self.text_block(text) if value is None else {"json": value}

        if len(blocks) == 1 and "json" in first(blocks):
            return compact(first(blocks)["json"]), write
        return super().result_as_text(blocks)

    def strip_thinking(self, message: Object) -> Object:
        return without_blocks(message, lambda b: "reasoningContent" in b, self.text_block(BRIDGE))

    def output_path(self, fields: Fields, family: str) -> Path:
        return ("inferenceConfig", "maxTokens")

    def undo_forced_call(self, fields: Fields) -> None:
        if fields.get(("toolConfig", "toolChoice", "auto")) is None:
            fields.remove(("toolConfig", "toolChoice"))

    def mark_for_cache(self, message: Object, marker: Object) -> None:
        if isinstance(content := message.get("content"), list):
            content.append(marker)

    def strip_citations(self, message: Object) -> None:
        for block in objects(message.get("content")):
            if cited := first(block.pop("citationsContent", None)):
                block["text"] = joined_text(cited.get("content")) or BRIDGE

    def reply(self, event: Object) -> Reply:
        blocks = [
            *objects(first(first(event.get("output")).get("message")).get("content")),
            first(first(event.get("contentBlockStart")).get("start")),
            first(first(event.get("contentBlockDelta")).get("delta")),
        ]
        return Reply(joined_text(blocks), any("toolUse" in block for block in blocks))
