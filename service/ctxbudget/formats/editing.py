"""What a wire format must be able to do to its own JSON, for a request to be made to fit.

An editor changes decoded messages in place. It decides nothing: `core.fitting` does that.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import Raw

from ctxbudget.core.conversation import MediaKind, Role
from ctxbudget.formats.files import recognise_media
from ctxbudget.jsontext.decoding import compact, decode, encode
from ctxbudget.jsontext.shape import Object, ShapeError, tag_at

Path = tuple[str, ...]
Rewrite = Callable[[str], str]

# A grey PNG, for the place of a removed image where the format takes nothing but an image.
ONE_PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg=="
)
_SMALLEST_FILE = 256  # in characters of base64


class Fields:
    """The top-level fields of a body. Those that are not changed keep their bytes and order."""

    def __init__(self, raw: dict[str, Raw]) -> None:
        self._raw = dict(raw)

    def get(self, path: Path) -> Any:
        value = decode(self._raw[path[0]], 1) if path[0] in self._raw else None
        for key in path[1:]:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def set(self, path: Path, value: object) -> None:
        """None removes the field, and with it any object that this leaves empty."""
        if len(path) > 1:
            parent = self.get(path[:-1])
            parent = (parent if isinstance(parent, dict) else {}) | {path[-1]: value}
            if value is None:
                del parent[path[-1]]
            self.set(path[:-1], parent or None)
        elif value is None:
            self._raw.pop(path[0], None)
        else:
            self._raw[path[0]] = Raw(encode(value))

    def remove(self, *paths: Path) -> None:
        for path in paths:
            if self.get(path) is not None:
                self.set(path, None)

    def body(self, **replaced: object) -> bytes:
        return encode(self._raw | replaced)


def paths(keys: str, *under: str) -> tuple[Path, ...]:
    """Of settings whose keys are given with spaces between them."""
    return tuple((*under, key) for key in keys.split())


class Reply(NamedTuple):
    """What one event of a response, or a whole response, adds to the model's answer."""

    text: str
    calls_tool: bool


def objects(value: object) -> list[Object]:
    """The objects of an array, or the lone object that SDKs let stand for one."""
    return [each for each in (value if isinstance(value, list) else [value]) if type(each) is dict]


def first(value: object) -> Object:
    return next(iter(objects(value)), {})


def joined_text(blocks: object) -> str:
    if isinstance(blocks, str):
        return blocks
    return "".join(tag_at(block, "text") for block in objects(blocks) if not block.get("thought"))


class Editor(ABC):
    """The defaults suit a format whose messages hold a `content` of typed blocks."""

    content_key = "content"
    # Settings that would stop a summary, or keep it from being one piece of plain text.
    not_for_summaries: tuple[Path, ...] = ()
    # What a request that quotes its history does without: the tools, and all that needs them.
    tool_settings: tuple[Path, ...] = ()
    # Settings that hold a system prompt, or other text that the model is shown.
    system_settings: tuple[Path, ...] = ()
    # What the plainest summary request does without. Settings for routing and privacy always stay.
    tuning: tuple[Path, ...] = ()
    # The setting and value that make the provider drop the oldest of a history that it holds.
    truncation: tuple[Path, str] | None = None

    def text_message(self, role: Role, text: str) -> Object:
        return {"role": role.name.lower(), "content": text}

    def text_block(self, text: str) -> Object:
        return {"type": "text", "text": text}

    def user_message(self, text: str, attachments: list[Object]) -> Object:
        message = self.text_message(Role.USER, text)
        if attachments:
            message[self.content_key] = [self.text_block(text), *attachments]
        return message

    def attachments(self, message: Object) -> list[Object]:
        return [block for block in objects(message.get(self.content_key)) if self.is_media(block)]

    def bridge(self, text: str, answers: list[Object]) -> Object:
        """An assistant's message that the host will take, as it has taken these `answers`."""
        return self.text_message(Role.ASSISTANT, text)

    @abstractmethod
    def is_media(self, block: Object) -> bool: ...

    @abstractmethod
    def results(self, message: Object) -> Iterator[tuple[Object, str]]:
        """Where the content of each tool result is: an object and its key."""

    @abstractmethod
    def strip_thinking(self, message: Object) -> Object | None:
        """The message without signed thinking. None if it is to be left out."""

    @abstractmethod
    def output_path(self, fields: Fields, family: str) -> Path:
        """Where the output limit goes in a body that has none."""

    @abstractmethod
    def undo_forced_call(self, fields: Fields) -> None:
        """Any other choice of tool stays: on many hosts, a change of it voids the cache."""

    @abstractmethod
    def reply(self, event: Object) -> Reply: ...

    def remove_system_prompt(self, fields: Fields, stand_in: str) -> None:
        """`stand_in` is for a setting that some hosts cannot do without."""
        fields.remove(*self.system_settings)

    def ask_for_usage(self, fields: Fields) -> None:  # noqa: B027
        """Have a stream end with its usage, if it must be told to."""

    def mark_for_cache(self, message: Object, marker: Object) -> None:
        """Put one of the harness's own markers, with its settings, at the end of this message."""
        key = "output" if "output" in message else self.content_key
        if isinstance(message.get(key), str) and message[key]:
            message[key] = [self.text_block(message[key])]
        for block in objects(message.get(key))[-1:]:
            if "thinking" not in tag_at(block, "type"):
                block.update(marker)

    def strip_citations(self, message: Object) -> None:
        """They name documents by their place in the request, and a wrong place is refused."""
        for block in objects(message.get(self.content_key)):
            if isinstance(block.get("citations"), list):
                del block["citations"]

    def rewrite_results(self, message: Object, rewrite: Rewrite) -> None:
        """Each result is rewritten as one text, however many blocks it has. Its media stay."""
        for holder, key in self.results(message):
            content = holder.get(key)
            if isinstance(content, str):
                holder[key] = rewrite(content)
                continue
            blocks = content if isinstance(content, list) else [content]
            media = [block for block in objects(blocks) if self.is_media(block)]
            rest = (each for each in blocks if not (type(each) is dict and self.is_media(each)))
            text, write = self.result_as_text(list(rest))
            if (rewritten := rewrite(text)) != text:
                holder[key] = [write(rewritten), *media]

    def result_as_text(self, blocks: list[object]) -> tuple[str, Callable[[str], Object]]:
        """The text of a result's blocks, and how to make one block of another text."""
        return "\n".join(map(_readable, blocks)), self.text_block

    def result_texts(self, message: Object) -> list[str]:
        """What `rewrite_results` would be given."""
        texts = []

        def noting(text: str) -> str:
            texts.append(text)
            return text

        self.rewrite_results(message, noting)
        return texts

    def append_text(self, message: Object, text: str) -> None:
        """Some hosts take only a string as content, so one that is a string stays so."""
        content = message.get(self.content_key)
        if isinstance(content, str):
            message[self.content_key] = f"{content}\n\n{text}"
        else:
            blocks = content if isinstance(content, list) else [content]
            message[self.content_key] = [*blocks, self.text_block(text)]

    def rewrite_text(self, message: Object, rewrite: Rewrite) -> None:
        """Rewrites what the speaker wrote, and documents that are plain text."""
        content = message.get(self.content_key)
        if isinstance(content, str):
            message[self.content_key] = rewrite(content)
        elif isinstance(content, list):
            content[:] = [rewrite(each) if isinstance(each, str) else each for each in content]
        for block in objects(content):
            source = first(block.get("source"))
            holder, key = (source, "data") if source.get("type") == "text" else (block, "text")
            if isinstance(holder.get(key), str) and not block.get("thought"):
                holder[key] = rewrite(holder[key])

    def remove_media(self, message: Object, count: int, note: str) -> int:
        """Puts `note` in place of the first `count` media. Returns how many more it could have."""
        inside_results = [(holder, key) for holder, key in self.results(message)]
        for holder, key in (*inside_results, (message, self.content_key)):
            content = holder.get(key)
            blocks = content if isinstance(content, list) else [content]
            for index, block in enumerate(blocks):
                if count and type(block) is dict and self.is_media(block):
                    blocks[index], holder[key], count = self.text_block(note), blocks, count - 1
        return _remove_embedded_media(message, count, note)


def _remove_embedded_media(value: object, count: int, note: str) -> int:
    """Files inside blocks that must keep their form, such as a provider-run tool's result."""
    holder = value if isinstance(value, dict) else {}
    for key, child in list(holder.items()):
        long = count and isinstance(child, str) and len(child) >= _SMALLEST_FILE
        if not (long and (media := recognise_media(child, holder))):
            continue
        count, is_image = count - 1, media.kind is MediaKind.IMAGE
        url = "data:image/png;base64," if child.startswith("data:") else ""
        holder[key] = url + ONE_PIXEL if is_image else note
        for type_key in holder.keys() & {"media_type", "mime_type", "mimeType"}:
            holder[type_key] = "image/png" if is_image else "text/plain"
        if not is_image and holder.get("type") == "base64":
            holder["type"] = "text"
    for child in value if isinstance(value, list) else holder.values():
        count = _remove_embedded_media(child, count, note) if count else 0
    return count


def json_object(text: str) -> Object | None:
    """The object that a text holds, if it is one."""
    with suppress(ShapeError):
        value = decode(text.encode(errors="replace"), 0)
        return value if isinstance(value, dict) else None
    return None


def _readable(block: object) -> str:
    if isinstance(block, dict) and isinstance(block.get("text"), str):
        return str(block["text"])
    return block if isinstance(block, str) else "" if block is None else compact(block)


def without_blocks(message: Object, unwanted: Callable[[Object], bool], filler: Object) -> Object:
    """No API takes a message with no content, so `filler` stands in where none would be left."""
    content = message.get("content")
    if not any(map(unwanted, objects(content))):
        return message
    blocks = content if isinstance(content, list) else [content]
    kept = [block for block in blocks if not (type(block) is dict and unwanted(block))]
    return message | {"content": kept or [filler]}
