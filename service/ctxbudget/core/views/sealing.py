"""Encrypting a record so that any one of a few locks opens it, and nothing else does.

The record is encrypted under a random key, and that key under each lock's. A lock's address, by
which the record is found, is another part of the same digest, and says nothing of its key.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Meta, Struct
from msgspec.msgpack import Decoder

from ctxbudget.core.stored.envelope import UnreadableError, unwrap, wrap

_ADDRESS_BYTES, _NONCE_BYTES = 16, 12

T = TypeVar("T")


class Lock(Struct, frozen=True, gc=False):
    address: bytes
    key: bytes

    @classmethod
    def of(cls, digest: bytes) -> "Lock":
        """From a digest of 48 bytes."""
        return cls(digest[:_ADDRESS_BYTES], digest[_ADDRESS_BYTES:])


class _Box(Struct, frozen=True, array_like=True):
    keys: Annotated[dict[bytes, bytes], Meta(max_length=4)]  # by address, the best lock's first
    record: bytes


_BOX = Decoder(_Box)


def seal(record: Struct, locks: Sequence[Lock], purpose: bytes) -> bytes:
    """`purpose` keeps one kind of record from being opened as another."""
    key = AESGCM.generate_key(256)
    keys = {lock.address: _encrypt(lock.key, key, purpose) for lock in locks}
    return wrap(_Box(keys, _encrypt(key, wrap(record), purpose)))


def unseal(
    sealed: bytes, keys: Mapping[bytes, bytes], purpose: bytes, decoder: Decoder[T]
) -> tuple[T, list[bytes]] | None:
    """The record and its addresses. None if it is damaged, or if no key in `keys` is for it."""
    with suppress(UnreadableError, InvalidTag, ValueError):
        box = unwrap(sealed, _BOX)
        for address, locked_key in box.keys.items():
            if address in keys:
                key = _decrypt(keys[address], locked_key, purpose)
                return unwrap(_decrypt(key, box.record, purpose), decoder), list(box.keys)
    return None


def _encrypt(key: bytes, plain: bytes, purpose: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plain, purpose)


def _decrypt(key: bytes, encrypted: bytes, purpose: bytes) -> bytes:
    return AESGCM(key).decrypt(encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:], purpose)
