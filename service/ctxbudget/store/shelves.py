"""The contract for shelves: one for each tenant, holding opaque values that can be made again.

A shelf is a cache, and must never take the room of what cannot be made again, such as anchors.

- Beside its quota, a shelf is held to the room that is still free for shelves: it may hold no more
  than it leaves. So all shelves together stay inside that room however many there are, and as
  they are written to they tend to equal shares. In Redis that room ends at half of `maxmemory`.
- The least recently used entries make way. Expendable entries make way first, and never push out a
  lasting one. Lasting entries leave them a small share, or a busy shelf could hold none at all.

A store that refuses a call, as a full or read-only Redis does, finds nothing, keeps nothing and
grants the lease. Only one that does not answer raises `StoreUnavailableError`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

# What an entry costs beyond its value: its address, its owner, and its places in the tables.
ENTRY_OVERHEAD = 400
LASTING_SHARE = 7 / 8
OWNER_BYTES = 15
NO_OWNER = bytes(OWNER_BYTES)


class ShelfTerms(NamedTuple):
    key: str
    quota: int  # in bytes
    ttl: float  # seconds from an entry's last use


class Shelves(Protocol):
    async def find(self, shelf: ShelfTerms, addresses: Sequence[bytes], most: int) -> list[bytes]:
        """The values at the first `most` addresses that hold one. Those count as used."""

    async def keep(
        self,
        shelf: ShelfTerms,
        owner: bytes,
        entries: Mapping[bytes, bytes],
        *,
        forget: Sequence[bytes],
        expendable: bool,
    ) -> None:
        """Empty the addresses in `forget`, and then store the entries for which there is room."""

    async def clear(self, shelf: ShelfTerms, owner: bytes) -> bool:
        """Remove an owner's entries, and say whether it had any. A refusal raises here too."""

    async def lease(self, key: str, holder: bytes, *, ttl: float) -> bool:
        """Take or renew a lease, unless another holder has it."""

    async def release(self, key: str, holder: bytes) -> None:
        """End a lease, unless another holder has it."""
