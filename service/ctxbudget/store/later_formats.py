"""Living beside records that a later release wrote, in a format that this one cannot read.

That happens during a rolling update and after a rollback. Replacing such a record would cost the
later release its state at every step, and ignoring it would leave this one with none. So the record
is left alone, and for as long as it is there this release keeps its own under a side key.
"""

from collections.abc import Sequence

from msgspec.msgpack import Decoder

from ctxbudget.core.stored.envelope import FORMAT_VERSION, LaterFormatError, UnreadableError, unwrap
from ctxbudget.store.base import Store, Swap


def side_key(key: str) -> str:
    return f"{key}:v{FORMAT_VERSION}"


async def read(store: Store, keys: Sequence[str]) -> tuple[list[bytes | None], list[str]]:
    """This release's record for each key, and the keys that hold a later release's."""
    values = await store.read(keys)
    later = [index for index, value in enumerate(values) if value and _is_later_format(value)]
    if later:
        own = await store.read([side_key(keys[index]) for index in later])
        for index, value in zip(later, own, strict=True):
            values[index] = value
    return values, [keys[index] for index in later]


async def swap(
    store: Store, key: str, expected: bytes | None, value: bytes, *, ttl: float, durable: bool
) -> Swap:
    """Compare and set this release's record. `expected` is what `read` gave for the key."""
    outcome = await store.swap(key, expected, value, ttl=ttl, durable=durable)
    if outcome.current and _is_later_format(outcome.current):
        return await store.swap(side_key(key), expected, value, ttl=ttl, durable=durable)
    return outcome


def _is_later_format(value: bytes) -> bool:
    """The first byte is the version. The checksum tells a later record from mere damage."""
    try:
        if value[0] > FORMAT_VERSION:
            unwrap(value, Decoder())
    except UnreadableError as error:
        return isinstance(error, LaterFormatError)
    return False
