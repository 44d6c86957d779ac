"""Editing a request, and reading the text of a response, in camelCase or snake_case."""

import re
from collections.abc import Iterator

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting.texts import BRIDGE
from ctxbudget.formats.editing import (
    Editor,
    Fields,
    Path,
    Reply,
    Rewrite,
    first,
    joined_text,
    json_object,
    objects,
)
from ctxbudget.jsontext.decoding import compact
from ctxbudget.jsontext.shape import Object

# The REST body's generation settings, and the SDKs' `config`, which also holds tools and the rest.
_CONFIGS = ("generationConfig", "generation_config", "config")
# Gemini 3 refuses a call with no signature, and documents this value for one that has none.
_NO_SIGNATURE = "skip_thought_signature_validator"


def _spellings(*keys: str) -> tuple[str, ...]:
    return (*keys, *(re.sub("([A-Z])", r"_\1", key).lower() for key in keys))


def _value(holder: Object, key: str) -> object:
    return next((holder[each] for each in _spellings(key) if holder.get(each) is not None), None)


_OUTPUT_FORM = _spellings(
    "responseFormat",
    "responseMimeType",
    "responseSchema",
    "responseJsonSchema",
    "responseModalities",
    "candidateCount",
    "stopSequences",
)
_TUNING = _spellings("thinkingConfig", "temperature", "topP", "topK", "seed")


def _beside_contents(*keys: str) -> tuple[Path, ...]:
    return tuple((*config, key) for config in ((), ("config",)) for key in _spellings(*keys))


class GeminiEditor(Editor):
    content_key = "parts"
    not_for_summaries = tuple((config, key) for config in _CONFIGS for key in _OUTPUT_FORM)
    tool_settings = _beside_contents("tools", "toolConfig", "cachedContent")
    system_settings = _beside_contents("systemInstruction")
    tuning = tuple((config, key) for config in _CONFIGS for key in _TUNING)

    def text_message(self, role: Role, text: str) -> Object:
        return {"role": "user" if role is Role.USER else "model", "parts": [{"text": text}]}

    def text_block(self, text: str) -> Object:
        return {"text": text}

    def is_media(self, block: Object) -> bool:
        return bool(_value(block, "inlineData") or _value(block, "fileData"))

    def results(self, message: Object) -> Iterator[tuple[Object, str]]:
        for part in objects(message.get("parts")):
            if response := first(_value(part, "functionResponse")):
                yield response, "response"

    def rewrite_results(self, message: Object, rewrite: Rewrite) -> None:
        """A result must stay an object. One that holds a single text keeps its key."""
        for holder, key in self.results(message):
            response = holder.get(key)
            name, text = "output", compact(response)
            if isinstance(response, dict) and [type(each) for each in response.values()] == [str]:
                ((name, text),) = response.items()
                if (rewritten := rewrite(text)) != text:
                    holder[key] = {name: rewritten}
            elif (rewritten := rewrite(text)) != text:
                holder[key] = json_object(rewritten) or {name: rewritten}

    def remove_media(self, message: Object, count: int, note: str) -> int:
        for holder, key in self.results(message):
            # A result's own parts may only be media, so the note goes into its JSON.
            if count and (media := objects(holder.get("parts"))):
                holder["parts"], count = media[count:], max(0, count - len(media))
                holder[key] = first(holder.get(key)) | {"note": note}
        return super().remove_media(message, count, note)

    def strip_thinking(self, message: Object) -> Object:
        parts = [dict(part) for part in objects(message.get("parts")) if not part.get("thought")]
        for part in parts:
            for key in part.keys() & set(_spellings("thoughtSignature")):
                if part.pop(key) and _value(part, "functionCall"):
                    part[key] = _NO_SIGNATURE
        if parts == objects(message.get("parts")):
            return message
        return message | {"parts": [part for part in parts if part] or [{"text": BRIDGE}]}

    def output_path(self, fields: Fields, family: str) -> Path:
        config = next((key for key in _CONFIGS if fields.get((key,)) is not None), None)
        # Only the SDKs' arguments name the model, and they take no `generationConfig`.
        default = "config" if fields.get(("model",)) else "generationConfig"
        return (config or default, "maxOutputTokens")

    def undo_forced_call(self, fields: Fields) -> None:
        # The tools' config holds other settings too, such as a place for retrieval.
        for config in _beside_contents("toolConfig"):
            for calling in _spellings("functionCallingConfig"):
                if str(fields.get((*config, calling, "mode"))).upper() == "ANY":
                    fields.set((*config, calling), {"mode": "NONE"})

    def reply(self, event: Object) -> Reply:
        candidate = first((first(event.get("response")) or event).get("candidates"))
        parts = objects(first(candidate.get("content")).get("parts"))
        return Reply(joined_text(parts), any(_value(part, "functionCall") for part in parts))
