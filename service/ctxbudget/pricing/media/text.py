"""The tokens in plain-text and Office documents, on the o200k_base scale."""

import codecs
import html
import re
import zipfile

from ctxbudget.core.file_types import FileType, file_type
from ctxbudget.pricing.heuristic import count_by_script
from ctxbudget.pricing.media.payload import Payload
from ctxbudget.pricing.tokenizers import counter_for

_SAMPLES = 16
_SAMPLE_BYTES = 16_384
_OFFICE_TEXT = re.compile(
    r"word/document\.xml|xl/sharedStrings\.xml|xl/worksheets/\w+\.xml|ppt/slides/\w+\.xml"
)
_LARGEST_OFFICE_FILE = 8_000_000
_OFFICE_XML_READ = 2_000_000
_OFFICE_PARTS_READ = 200
_END_OF_LINE_OR_CELL = re.compile(r"</(?:w:p|a:p|si|c)>")
_TAG = re.compile(r"<[^<>]*>")


def count_tokens(text: str) -> int:
    return (counter_for("o200k_base") or count_by_script)(text)


def read_text_tokens(payload: Payload) -> int | None:
    """None for a binary file of any other kind."""
    head = payload.part(0, 1024)
    if file_type(head) is FileType.ZIP:
        return _office_tokens(payload)
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(head[:2])
    if encoding is None and b"\0" in head:
        return None
    if payload.size <= _SAMPLES * _SAMPLE_BYTES:
        sample = payload.part(0, payload.size)
    else:
        stride = payload.size // _SAMPLES // 2 * 2  # even, for UTF-16
        sample = b"".join(payload.part(i * stride, _SAMPLE_BYTES) for i in range(_SAMPLES))
    tokens = count_tokens(sample.decode(encoding or "utf-8", "replace"))
    return tokens * payload.size // max(1, len(sample))


def _office_tokens(payload: Payload) -> int | None:
    if payload.size > _LARGEST_OFFICE_FILE:  # zipfile parses the whole directory at once
        return None
    with zipfile.ZipFile(payload) as archive:
        parts = [
            part
            for part in archive.infolist()
            if _OFFICE_TEXT.fullmatch(part.filename)
            and part.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        ]
        xml = b""
        for part in parts[:_OFFICE_PARTS_READ]:
            with archive.open(part) as file:
                xml += file.read(_OFFICE_XML_READ - len(xml))
    if not xml:
        return None
    markup = _END_OF_LINE_OR_CELL.sub("\n", xml.decode("utf-8", "replace"))
    tokens = count_tokens(html.unescape(_TAG.sub("", markup)))
    return tokens * sum(part.file_size for part in parts) // len(xml)
