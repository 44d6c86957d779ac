"""The contract that every store keeps. It holds bytes and knows none of the rules.

Every key expires. Every call returns within the store's timeout or raises
`StoreUnavailableError`, and calls made in one turn of the event loop share a round trip.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

from ctxbudget.store.ledger import Ledger
from ctxbudget.store.shelves import Shelves


class Swap(NamedTuple):
    won: bool
    current: bytes | None  # what the key holds now


class GuardedWrite(NamedTuple):
    """A write that is called off if its guard has been set, or set anew, since it was read."""

    key: str
    value: bytes
    guard_key: str  # in the same Cluster slot as `key`
    guard_seen: bytes | None


class Store(Protocol):
    @property
    def shelves(self) -> Shelves: ...

    @property
    def ledger(self) -> Ledger: ...

    def shard_of(self, key: str) -> Hashable:
        """Equal for keys that are on one server, and so fail together."""

    async def read(self, keys: Sequence[str]) -> list[bytes | None]: ...

    async def swap(
        self, key: str, expected: bytes | None, value: bytes, *, ttl: float, durable: bool = True
    ) -> Swap:
        """Compare and set. A durable win has reached as many Redis replicas as are waited for."""

    async def put(self, values: Mapping[str, bytes], *, ttl: float) -> None:
        """Set unconditionally, with no promise of durability."""

    async def put_guarded(self, writes: Sequence[GuardedWrite], *, ttl: float) -> list[bool]:
        """As `put`, checking each write's guard atomically. Says which writes were made."""

    async def delete(self, keys: Sequence[str]) -> None: ...

    # A session index is a set of members, each with a score and an expiry of its own.

    async def admit(self, session_index: str, member: str, *, cap: int, ttl: float) -> bool:
        """Renew a member, or add it with score 0 if fewer than `cap` are there."""

    async def rank(self, session_index: str, scores: Mapping[str, float], *, ttl: float) -> None:
        """Add or renew members with these scores."""

    async def withdraw(self, session_index: str, member: str) -> None: ...

    async def top(self, session_index: str, *, offset: int, count: int) -> list[str]:
        """Members by falling score."""

    async def count_by_pressure(self, session_index: str, bounds: Sequence[float]) -> list[int]:
        """How many members score under bounds[0], under bounds[1] but no less, ... and the rest."""

    async def close(self) -> None: ...
