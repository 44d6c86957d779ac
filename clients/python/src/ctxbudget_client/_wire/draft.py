"""A request as the service is shown it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from ctxbudget_client._types import Format
from ctxbudget_client._wire.json import encode, join_array, join_object
from ctxbudget_client._wire.messages import Message, unmarked

# The large fields that a ticket remembers.
_REMEMBERED = ("system", "instructions", "systemInstruction", "tools", "toolConfig")
# A long string with no space in it: a file in base64, which costs far less than its size.
_ENCODED = re.compile(rb'"[\w+/=:;,.\\-]{500,}"')


def messages_key(format: Format) -> str:
    return {Format.OPENAI_RESPONSES: "input", Format.GEMINI: "contents"}.get(format, "messages")


@dataclass(frozen=True, kw_only=True)
class Draft:
    format: Format
    settings: Mapping[str, bytes]  # the JSON of every field but the messages; no keys
    messages: list[Message] | None  # None where the prompt is no array, but one of the settings

    @cached_property
    def follows(self) -> str:
        """The id of the stored response that this request continues, if any."""
        if self.format is Format.OPENAI_RESPONSES:
            return str(self._setting("previous_response_id") or "")
        thread = self._setting("thread") if self.format is Format.ANTHROPIC_MESSAGES else None
        return str(thread.get("previous_message_id") or "") if isinstance(thread, dict) else ""

    @cached_property
    def stored_conversation(self) -> str:
        """The id of the conversation that OpenAI keeps for this request, if any."""
        named = self._setting("conversation") if self.format is Format.OPENAI_RESPONSES else None
        return str((named.get("id") if isinstance(named, dict) else named) or "")

    @property
    def is_whole_history(self) -> bool:
        """The messages are an array, and the provider keeps none before them."""
        return self.messages is not None and not (self.follows or self.stored_conversation)

    @property
    def can_be_followed(self) -> bool:
        """The provider may keep this request's response for a later one to continue."""
        return self.format is Format.OPENAI_RESPONSES or "thread" in self.settings

    def whole(self) -> bytes:
        return self._body(0, ())

    def text_bytes(self) -> int:
        return len(_ENCODED.sub(b"", self.whole()))

    def appended(self, known: int) -> bytes:
        """The body for a call after a ticket that stands for the first `known` messages."""
        return self._body(known, _REMEMBERED)

    @cached_property
    def model(self) -> str:
        """Empty where the body names none."""
        return str(self._setting("model") or self._setting("modelId") or "")

    @property
    def streams(self) -> bool:
        return self.settings.get("stream") == b"true"

    def settings_digest(self) -> bytes:
        # Any changed setting counts: a ticket would keep a part that has gone from inside one.
        digest = sha256()
        for key, value in sorted(self.settings.items()):
            digest.update(encode(key) + (unmarked(value) if key in _REMEMBERED else value))
        return digest.digest()

    def _setting(self, name: str) -> object:
        return json.loads(self.settings[name]) if name in self.settings else None

    def _body(self, start: int, left_out: tuple[str, ...]) -> bytes:
        fields = {key: value for key, value in self.settings.items() if key not in left_out}
        if self.messages is not None:
            shown = [message.shown for message in self.messages[start:]]
            fields[messages_key(self.format)] = join_array(shown)
        return join_object(fields)
