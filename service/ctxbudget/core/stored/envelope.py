"""The frame around tickets and stored records: a format version, MessagePack and a CRC-32."""

import zlib
from typing import TypeVar

import msgspec

FORMAT_VERSION = 1

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode


class UnreadableError(ValueError):
    """The bytes are damaged, or are not this kind of record."""


class LaterFormatError(UnreadableError):
    """A later release wrote them."""


def wrap(record: msgspec.Struct) -> bytes:
    data = FORMAT_VERSION.to_bytes() + _encode(record)
    return data + zlib.crc32(data).to_bytes(4)


def unwrap(wrapped: bytes, decoder: msgspec.msgpack.Decoder[T]) -> T:
    data = wrapped[:-4]
    if not data or wrapped[-4:] != zlib.crc32(data).to_bytes(4):
        raise UnreadableError
    if data[0] > FORMAT_VERSION:
        raise LaterFormatError
    try:
        return decoder.decode(data[1:])
    except (ValueError, RecursionError, msgspec.MsgspecError):
        raise UnreadableError from None
