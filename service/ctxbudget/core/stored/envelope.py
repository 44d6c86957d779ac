"""The frame around tickets and stored records: a version, MessagePack and a CRC-32.

Each kind of record has a version of its own: the `VERSION` of its class, or else 1.
"""

import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode


class UnreadableError(ValueError):
    """The bytes are damaged, or are not this kind of record."""


class LaterFormatError(UnreadableError):
    """They are sound, and of a version that this release does not know."""


def wrap(record: msgspec.Struct) -> bytes:
    data = _version_of(type(record)).to_bytes() + _encode(record)
    return data + zlib.crc32(data).to_bytes(4)


def unwrap(
    wrapped: bytes,
    decoder: msgspec.msgpack.Decoder[T],
    from_version_1: Callable[..., list[Any]] | None = None,
) -> T:
    """`from_version_1` takes the fields of such a record, and gives today's."""
    data = wrapped[:-4]
    if not data or wrapped[-4:] != zlib.crc32(data).to_bytes(4):
        raise UnreadableError
    version, fields = data[0], data[1:]
    upgrade = from_version_1 if version == 1 else None
    if not upgrade and version != _version_of(decoder.type):
        raise LaterFormatError
    try:
        if upgrade:
            fields = _encode(upgrade(*msgspec.msgpack.decode(fields)))
        return decoder.decode(fields)
    except (ValueError, TypeError, LookupError, RecursionError, msgspec.MsgspecError):
        raise UnreadableError from None


def _version_of(kind: object) -> int:
    return getattr(kind, "VERSION", 1)
