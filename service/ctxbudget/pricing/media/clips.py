"""The length of audio or video, from its container. No sample is decoded."""

import re
import struct
from typing import NamedTuple

from tinytag import TinyTag

from ctxbudget.core.file_types import HEAD_BYTES, FileType, file_type
from ctxbudget.pricing.media.payload import Payload

_HEADER_BYTES = 65_536
_RAW_AUDIO = re.compile(r"audio/(?:pcm|l16)")
_RAW_RATE = re.compile(r"rate=([1-9]\d{3,5})")
_ADTS_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
_ADTS_SAMPLES_PER_FRAME = 1024
_MATROSKA_DURATION = re.compile(rb"\x44\x89(?:\x84(.{4})|\x88(.{8}))", re.DOTALL)
_MATROSKA_TICK = re.compile(rb"\x2a\xd7\xb1([\x81-\x88])")


class Clip(NamedTuple):
    seconds: float
    has_sound: bool = True


def read_clip(payload: Payload, mime_type: str) -> Clip | None:
    found = file_type(payload.part(0, HEAD_BYTES))
    if _RAW_AUDIO.match(mime_type.lower()) and found is not FileType.WAV:
        rate = _RAW_RATE.search(mime_type)
        return Clip(payload.size / 2 / (int(rate[1]) if rate else 16_000))
    # tinytag reads neither WebM nor bare AAC.
    if found is FileType.MATROSKA:
        return _matroska(payload.part(0, _HEADER_BYTES))
    if found is FileType.BARE_AAC:
        return _adts(payload.part(0, _HEADER_BYTES), payload.size)
    payload.seek(0)
    tag = TinyTag.get(file_obj=payload, tags=False)  # type: ignore[arg-type]
    if not tag.duration:
        return None
    if found is FileType.WAV and tag.bitrate:
        # A WAV that was written to a pipe claims the largest possible length.
        return Clip(min(tag.duration, payload.size * 8 / (tag.bitrate * 1000)))
    return Clip(tag.duration, bool(tag.channels or tag.samplerate))


def _matroska(header: bytes) -> Clip | None:
    duration = _MATROSKA_DURATION.search(header)
    if not duration:  # browsers' recorders leave it out
        return None
    [ticks] = struct.unpack(">f" if duration[1] else ">d", duration[1] or duration[2])
    nanoseconds = 1_000_000
    if tick := _MATROSKA_TICK.search(header):
        nanoseconds = int.from_bytes(header[tick.end() : tick.end() + tick[1][0] - 0x80])
    has_sound = any(codec in header for codec in (b"A_OPUS", b"A_VORBIS", b"A_AAC"))
    return Clip(ticks * nanoseconds / 1e9, has_sound)


def _adts(header: bytes, size: int) -> Clip:
    """Extrapolates from the mean length of the first frames."""
    frames = position = 0
    while position + 6 <= len(header) and FileType.BARE_AAC.signature.match(header, position):
        position += max(7, int.from_bytes(header[position + 3 : position + 6]) >> 5 & 0x1FFF)
        frames += 1
    rate = _ADTS_RATES[header[2] >> 2 & 0xF]
    return Clip(frames * size / position * _ADTS_SAMPLES_PER_FRAME / rate)
