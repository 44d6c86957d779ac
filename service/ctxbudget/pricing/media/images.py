"""An image's dimensions, from its header. No pixel is decoded."""

import re
import struct

from PIL import BmpImagePlugin, GifImagePlugin, JpegImagePlugin, PngImagePlugin, TiffImagePlugin
from PIL.ImageFile import ImageFile

from ctxbudget.core.file_types import FileType, file_type
from ctxbudget.pricing.media.payload import Payload

Size = tuple[int, int]

# Not `Image.open`: it refuses very large images, and would offer the bytes to dozens of plugins.
_PILLOW_READERS: dict[FileType, type[ImageFile]] = {
    FileType.PNG: PngImagePlugin.PngImageFile,
    FileType.JPEG: JpegImagePlugin.JpegImageFile,
    FileType.GIF: GifImagePlugin.GifImageFile,
    FileType.BMP: BmpImagePlugin.BmpImageFile,
    FileType.TIFF: TiffImagePlugin.TiffImageFile,
}
_HEIF_HEADER_BYTES = 65_536
_HEIF_EXTENT = re.compile(rb"ispe\0\0\0\0(.{8})", re.DOTALL)


def read_size(payload: Payload) -> Size | None:
    head = payload.part(0, 32)
    found = file_type(head)
    if found is FileType.WEBP:
        return _webp_size(head)
    if found is FileType.HEIF:
        return _heif_size(payload.part(0, _HEIF_HEADER_BYTES))
    if found is None or found not in _PILLOW_READERS:
        return None
    payload.seek(0)
    return _PILLOW_READERS[found](payload).size  # type: ignore[arg-type]


def _webp_size(head: bytes) -> Size:
    """Pillow would read the whole file and allocate its canvas."""
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    if head[12:16] == b"VP8L":
        bits = int.from_bytes(head[21:25], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", head, 26)
    return width & 0x3FFF, height & 0x3FFF


def _heif_size(header: bytes) -> Size | None:
    """Pillow has no HEIC reader. Tiles and thumbnails have extents too, but smaller ones."""
    extents: list[Size] = [struct.unpack(">II", found) for found in _HEIF_EXTENT.findall(header)]
    return max(extents, key=lambda size: size[0] * size[1], default=None)
