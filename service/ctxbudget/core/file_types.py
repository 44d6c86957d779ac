"""What a file is, going by its first bytes."""

import re
from enum import Enum

from ctxbudget.core.conversation import MediaKind

HEAD_BYTES = 18


class FileType(Enum):
    """The first that matches wins, since HEIF pictures and M4A sound are MP4 files too."""

    PNG = MediaKind.IMAGE, rb"\x89PNG"
    JPEG = MediaKind.IMAGE, rb"\xff\xd8\xff"
    GIF = MediaKind.IMAGE, rb"GIF8[79]a"
    WEBP = MediaKind.IMAGE, rb"RIFF....WEBP"
    TIFF = MediaKind.IMAGE, rb"II\*\0|MM\0\*"
    BMP = MediaKind.IMAGE, rb"BM....\0\0\0\0"
    HEIF = MediaKind.IMAGE, rb"....ftyp(?:avi[fs]|hei[cxf]|m[is]f1)"
    PDF = MediaKind.DOCUMENT, rb"%PDF-"
    ZIP = MediaKind.DOCUMENT, rb"PK\x03\x04"
    WAV = MediaKind.AUDIO, rb"RIFF....WAVE"
    BARE_AAC = MediaKind.AUDIO, rb"\xff[\xf0\xf1\xf8\xf9]"
    OTHER_AUDIO = MediaKind.AUDIO, rb"ID3[\2-\4]|\xff[\xfb\xf3]|OggS|fLaC|FORM....AIF|....ftypM4A"
    MATROSKA = MediaKind.VIDEO, rb"\x1a\x45\xdf\xa3"
    OTHER_VIDEO = MediaKind.VIDEO, rb"....ftyp|RIFF....AVI "

    def __init__(self, kind: MediaKind, signature: bytes) -> None:
        self.kind = kind
        self.signature = re.compile(signature, re.DOTALL)


def file_type(head: bytes) -> FileType | None:
    """`head` is the first HEAD_BYTES or more."""
    return next((each for each in FileType if each.signature.match(head)), None)
