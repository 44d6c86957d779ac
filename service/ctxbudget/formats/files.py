"""Files in a request: inline or remote, of a stated kind or known by their first bytes."""

import binascii
import math
import re
from mimetypes import MimeTypes

from ctxbudget.core.conversation import Excerpt, Media, MediaKind
from ctxbudget.core.file_types import HEAD_BYTES, file_type
from ctxbudget.jsontext.shape import Object, tag_at

_KINDS = {"image": MediaKind.IMAGE, "audio": MediaKind.AUDIO, "video": MediaKind.VIDEO}
# Python's own table, and not the system's, which could differ between replicas.
_BY_EXTENSION = MimeTypes().types_map[True] | {".webp": "image/webp", ".ogg": "audio/ogg"}
_YOUTUBE = re.compile(r"(?:https?://)?(?:\w+\.)?(?:youtube\.com|youtu\.be)/", re.IGNORECASE)
_MOST_FRAMES_PER_SECOND = 24

_HEAD_CHARACTERS = HEAD_BYTES * 4 // 3
_BASE64 = re.compile(r"[A-Za-z0-9+/_\-\r\n]++={0,2}\s*+")
_DATA_URL = re.compile(r"data:[\w.+/=; -]{0,200};base64,", re.IGNORECASE)
_MIME_TYPE_KEYS = ("media_type", "mime_type", "mimeType", "mediaType")
_TO_STANDARD_ALPHABET = str.maketrans("-_", "+/")


def kind_of(mime_type: str) -> MediaKind:
    return _KINDS.get(mime_type.partition("/")[0].lower(), MediaKind.DOCUMENT)


def mime_type_of(url: str) -> str:
    """What a link's own text says of the file behind it, or nothing."""
    if _YOUTUBE.match(url):
        return "video/mp4"
    extension = url.partition("?")[0].rpartition(".")[2].lower()
    return _BY_EXTENSION.get(f".{extension}", "")


def linked_media(kind: MediaKind, url: str, detail: str = "") -> Media:
    """Inline where the URL is a data: URL, and remote otherwise."""
    if url[:5].lower() == "data:":
        head, _, encoded = url.partition(",")
        data, mime_type = encoded, head[5:].partition(";")[0].lower()
    else:
        data, mime_type = None, mime_type_of(url)
    if kind is MediaKind.DOCUMENT or mime_type.startswith(("application/pdf", "video/")):
        kind = kind_of(mime_type)
    return Media(kind, data, mime_type, detail.lower())


def encoded_media(kind: MediaKind, data: str, mime_type: str = "") -> Media:
    """For fields that take bare base64 as well as a URL."""
    if not data or ":" in data[:8]:
        return linked_media(kind, data)
    return Media(kind, data, mime_type)


def recognise_media(text: str, holder: Object) -> Media | None:
    """The file that a string encodes, going by its content or by a MIME type beside it."""
    head = _DATA_URL.match(text)
    data = text[head.end() :] if head else text
    if not _BASE64.fullmatch(data):
        return None
    if head:
        mime_type = head[0][5:].partition(";")[0].lower()
    elif holder.get("data") is text:
        mime_type = next(filter(None, (tag_at(holder, key) for key in _MIME_TYPE_KEYS)), "")
    else:
        mime_type = ""
    kind = _kind_by_content(data)
    if mime_type and (kind is None or mime_type.startswith("audio/")):
        kind = kind_of(mime_type)
    return Media(kind, data, mime_type, tag_at(holder, "detail").lower()) if kind else None


def _kind_by_content(data: str) -> MediaKind | None:
    try:
        head = binascii.a2b_base64(data[:_HEAD_CHARACTERS].translate(_TO_STANDARD_ALPHABET))
    except binascii.Error:
        return None
    found = file_type(head)
    return found.kind if found else None


def read_excerpt(options: Object) -> Excerpt | None:
    """Gemini's options for a clip or a document, whose keys are in camelCase."""
    if not options:
        return None
    first_page = number_in(options.get("startPage"))
    layers = options.get("contentLayers")
    layers = layers if isinstance(layers, list) and layers else ["FRAMES", "AUDIO"]
    rate = min(number_in(options.get("fps")) or 1, _MOST_FRAMES_PER_SECOND)
    return Excerpt(
        start=number_in(options.get("startOffset")) or max(first_page - 1, 0),
        end=number_in(options.get("endOffset")) or number_in(options.get("endPage")),
        frames_per_second=rate if "FRAMES" in layers else 0,
        sound="AUDIO" in layers,
    )


def number_in(value: object) -> float:
    """A number, also as protobuf's JSON has it: "12", "1.5s", {"seconds": 12}. Else zero."""
    if isinstance(value, dict):
        value = value.get("seconds")
    try:
        number = float(str(value).removesuffix("s"))
    except ValueError:
        return 0
    return min(number, 2**40) if math.isfinite(number) and number > 0 else 0
