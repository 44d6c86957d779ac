"""A request's messages and settings as the digests that views are bound to. It keeps no text."""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from ctxbudget.core.conversation import (
    Block,
    Media,
    Message,
    Opaque,
    Reasoning,
    Role,
    Slot,
    Text,
    ToolCall,
    ToolResult,
)
from ctxbudget.core.views.history import Digested, History, Kind, Mark, Strength
from ctxbudget.formats.cache_markers import without_markers
from ctxbudget.formats.requests import RequestPrompt
from ctxbudget.jsontext.decoding import decode, encode
from ctxbudget.jsontext.shape import ShapeError

# CPython's memory for a message's digests, their key and their place in a table.
_ENTRY_BYTES = 500
# An answer of this many characters is unlikely to be given in two conversations.
LONG_ANSWER = 200
# A file that is only linked to counts as this large, so that removing it shows as clearing.
_LINKED_MEDIA_SIZE = 1_000
# The settings that can hold text which a summary might repeat.
_SHOWN_SLOTS = frozenset(
    {Slot.SYSTEM, Slot.TOOLS, Slot.STORED_CONTENT, Slot.DOCUMENTS, Slot.UNKNOWN_FIELDS}
    | {Slot.SERVER_TOOLS}
)
# Such as a trace's id or a timestamp.
_ID = re.compile(r"(?=\D{0,64}\d)[\w:.+-]{16,128}", re.ASCII)
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Digester:
    """Reads each distinct message once. Safe to share between threads."""

    def __init__(self, max_bytes: int = 2**24) -> None:
        self._most_in_a_table = max_bytes // (2 * _ENTRY_BYTES)
        self._secret = secrets.randbits(64)
        # What is not used again leaves with the older table.
        self._recent: dict[bytes, Any] = {}
        self._older: dict[bytes, Any] = {}

    def history(
        self,
        prompt: RequestPrompt,
        *,
        tenant: str,
        session_name: str,
        host: str,
        checkpoint: Callable[[], None],
    ) -> History:
        """`session_name` is empty where the harness gave none."""
        if len(self._recent) >= self._most_in_a_table:
            self._older, self._recent = self._recent, {}
        seed = xxh3_64_intdigest(ascii((tenant, int(prompt.format))).encode(), self._secret)
        recent, older, messages = self._recent, self._older, []
        for index, raw in enumerate(prompt.messages):
            key = xxh3_128_digest(raw, seed)
            if (digested := recent.get(key) or older.get(key)) is None:
                checkpoint()
                # One after the other, so that a large text is not held decoded twice.
                whole = _digest_whole(raw)
                digested = _digest(whole, prompt.parse_message(index))
            messages.append(digested)
            if len(recent) < self._most_in_a_table:
                recent[key] = digested

        settings = blake2b(digest_size=32)
        for name, raw in sorted(prompt.settings.items()):
            key = xxh3_128_digest(raw, seed) + name.encode()
            if (digest := recent.get(key)) is None:
                digest = recent[key] = _digest_setting(prompt, name)
            settings.update(digest)
        if texts := sorted(_open_texts(prompt)):
            settings.update(_hash(ascii(texts)))
        scope = _hash(ascii((tenant, int(prompt.format), host, session_name)))
        return History(scope, settings.digest(), messages)


def _digest_setting(prompt: RequestPrompt, name: str) -> bytes:
    if _SHOWN_SLOTS.isdisjoint(setting.slot for setting in prompt.parse_setting(name)):
        return b""
    value = without_markers(decode(prompt.settings[name], 0))
    return blake2b(_encode_sorted([name, value]), digest_size=32).digest()


def _open_texts(prompt: RequestPrompt) -> Iterator[str]:
    """Metadata, ids and one-word options are left out, as they change from call to call."""
    for key, field in prompt.open_fields().items():
        is_one_word = isinstance(field, str) and len(field.split(maxsplit=1)) < 2
        if is_one_word or key.lower().endswith("metadata"):
            continue
        waiting = [decode(encode(field), 0)]
        while waiting:
            value = waiting.pop()
            if isinstance(value, dict | list):
                waiting += value.values() if isinstance(value, dict) else value
            elif isinstance(value, str) and not _ID.fullmatch(value):
                yield value


def _digest_whole(raw: bytes | msgspec.Raw) -> bytes:
    return blake2b(_encode_sorted(_comparable(decode(raw, 2))), digest_size=24).digest()


def _digest(whole: bytes, message: Message) -> Digested:
    calls = [block for block in message.blocks if isinstance(block, ToolCall)]
    results = [block for block in message.blocks if isinstance(block, ToolResult)]
    inside = [block for result in results for block in result.blocks]
    media = [block for block in (*message.blocks, *inside) if isinstance(block, Media)]

    said = "\n".join(_texts(message.blocks))
    ids = [f"{call.id} {call.name}" for call in calls] + [result.call_id for result in results]
    frame = "\n".join([said, *ids])
    filling = "\n".join([*(_sorted_arguments(call) for call in calls), *_texts(inside)])
    # The neutral form leaves out a linked file's address, so such a message counts as a whole.
    filled = _hash(filling) + (whole if media else b"")
    mark = Mark(
        kind=_kind(message, bool(results)),
        whole=int.from_bytes(whole[16:23]),
        frame=int.from_bytes(_hash(frame)[:4]),
        filling=int.from_bytes(blake2b(filled, digest_size=4).digest()),
        size=len(filling) + sum(len(each.data or "") or _LINKED_MEDIA_SIZE for each in media),
        has_media=bool(media),
    )
    gist = blake2b(_hash(frame) + _hash(filling), digest_size=16, person=b"gist").digest()
    strength = Strength.WEAK if len(said) >= LONG_ANSWER else Strength.NONE
    if any(map(_has_random_id, calls)):
        strength = Strength.STRONG
    return Digested(mark, whole[:16], gist, len(frame) + len(filling), strength)


def _kind(message: Message, has_results: bool) -> Kind:
    if message.role is Role.ASSISTANT:
        only_reasoning = all(isinstance(block, Reasoning) for block in message.blocks)
        return Kind.THOUGHT if message.fragment and only_reasoning else Kind.ANSWER
    if has_results or message.role is Role.TOOL:
        return Kind.RESULT
    return Kind.SYSTEM if message.role is Role.SYSTEM else Kind.TYPED


def _texts(blocks: Iterable[Block]) -> Iterator[str]:
    return (block.text for block in blocks if isinstance(block, Text | Opaque) and block.text)


def _sorted_arguments(call: ToolCall) -> str:
    """Workers in two languages may write the same arguments with their keys in another order."""
    try:
        return _encode_sorted(decode(call.arguments.encode(errors="replace"), 0)).decode()
    except ShapeError:
        return call.arguments


def _has_random_id(call: ToolCall) -> bool:
    """A drawn id changes often between digits, small letters and capitals, unlike a counter."""
    drawn = re.split(r"[_:.]", call.id.replace(call.name, "_") if call.name else call.id)
    longest = max(drawn, key=len).replace("-", "")[:64]
    classes = [(character.isdigit(), character.isupper()) for character in longest]
    changes = sum(first != second for first, second in pairwise(classes))
    return len(longest) >= 9 and len(set(longest)) >= 7 and changes >= 4


def _comparable(value: Any) -> Any:
    """Without nulls, which some SDKs write, and with a lone text block as the string it was."""
    value = without_markers(value)
    if not isinstance(value, dict):
        return value
    content = value.get("content")
    for holder in (value, *(content if isinstance(content, list) else ())):
        for key in ("content", "output") if isinstance(holder, dict) else ():
            match holder.get(key):
                case [{"type": "text" | "input_text", "text": str(text), **others}] if not others:
                    holder[key] = text
    return {key: child for key, child in value.items() if child is not None}


def _hash(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=32).digest()
