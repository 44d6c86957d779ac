"""Finding and keeping the views and the trail of one request, with the caller and on the shelf."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from ctxbudget.core.views.comparing import Outline
from ctxbudget.core.views.history import Found, History
from ctxbudget.core.views.sealing import seal, unseal
from ctxbudget.core.views.trail import Standing, Trail, follow
from ctxbudget.core.views.view import Serving, View, serve
from ctxbudget.engine.fitting.messages import HeldView, Naming
from ctxbudget.engine.keys import SessionKeys
from ctxbudget.engine.shelf import Shelf
from ctxbudget.pricing.effort import checkpoint
from ctxbudget.tenants import Tenant

# Each is both what a record is sealed for, and the ending of its addresses on the shelf.
_VIEW, _TRAIL = b"v", b"t"
_TRAIL_NAME = "trail"
# Only the deepest few can be of use: a prepared one, the one in use, and those of other models.
_MOST_VIEWS, _MOST_TRAILS = 4, 2
_VIEW_DECODER, _TRAIL_DECODER = Decoder(View), Decoder(Trail)

T = TypeVar("T")


class Stored(NamedTuple):
    views: list[bytes]
    trails: list[bytes]


class Known(Struct, frozen=True, kw_only=True):
    """What the caller and the shelf know of a request's conversation."""

    standing: Standing
    serving: list[Serving]  # the shallowest first
    revision: int = 0
    refused: bool = False  # a summary of this conversation no longer serves it
    trail_addresses: Sequence[bytes] = ()  # of the trail that this request goes on from


class Views:
    """It serves one call."""

    def __init__(self, shelf: Shelf, tenant: Tenant, history: History) -> None:
        self._shelf, self._tenant, self.history = shelf, tenant, history
        self._keys: dict[bytes, bytes] = {}
        self._places: dict[bytes, Found] = {}
        self._sealed: dict[int, bytes] = {}  # the views that were found, by what they cover now
        self._returned: dict[str, bytes] = {}

    def make_locks(self) -> None:
        """Call it before `fetch`. It may be called again."""
        for lock, found in self.history.all_locks():
            if lock.address not in self._keys:
                self._places[lock.address], self._keys[lock.address] = found, lock.key

    async def fetch(self) -> Stored:
        # The loose locks of a shared opening may hold many others' records, so each kind of lock
        # has a search of its own. All of them go in one round trip.
        exact = [address for address, found in self._places.items() if found.exact]
        loose = [address for address, found in self._places.items() if not found.exact]
        views, loose_views, trails, loose_trails = await asyncio.gather(
            *(
                self._shelf.find(self._tenant, [each + purpose for each in addresses], most=most)
                for purpose, most in ((_VIEW, _MOST_VIEWS), (_TRAIL, _MOST_TRAILS))
                for addresses in (exact, loose)
            )
        )
        return Stored(views + loose_views, trails + loose_trails)

    def read(
        self, stored: Stored, held: Sequence[HeldView], session_id: str, naming: Naming
    ) -> Known:
        named = naming is Naming.GIVEN
        trails = [*(each.sealed for each in held if each.name == _TRAIL_NAME), *stored.trails]
        standing, addresses = self._follow(trails, session_id, naming)
        views = [*(each.sealed for each in held if each.name != _TRAIL_NAME), *stored.views]
        opened = list(self._opened(views, _VIEW, _VIEW_DECODER))
        # The deepest first, and of two views of the same messages, the later.
        opened.sort(key=lambda each: (each[1].at, each[0].revision), reverse=True)

        serving: dict[int, Serving] = {}
        refused = False
        for view, found, _, sealed in opened:
            checkpoint()
            served = serve(view, self.history, found, session_id=standing.session_id, named=named)
            if served is None:
                own = view.origin.session_id == standing.session_id
                refused = refused or (own and view.holds_text and not serving)
            elif (covered := served.view.covered) not in serving or _is_better(
                served, serving[covered]
            ):
                serving[covered], self._sealed[covered] = served, sealed
            if len(serving) == _MOST_VIEWS:
                break
        return Known(
            standing=standing,
            serving=[serving[covered] for covered in sorted(serving)],
            revision=max((view.revision for view, *_ in opened), default=0),
            refused=refused,
            trail_addresses=addresses,
        )

    def for_the_caller(self) -> list[HeldView]:
        return [HeldView(*each) for each in self._returned.items()]

    def hand_back(self, covered: int) -> None:
        """A view that was found is the caller's too from now on, in case the shelf goes away."""
        if covered in self._sealed:
            self._returned.setdefault(self._name(covered), self._sealed[covered])

    async def keep(self, owner: SessionKeys, view: View, *, in_place_of: int | None = None) -> None:
        """`in_place_of` is what another view covers, which this one makes useless."""
        locks = self.history.locks_for(view.covered)
        sealed = self._returned[self._name(view.covered)] = seal(view, locks, _VIEW)
        old = self.history.locks_for(in_place_of) if in_place_of else []
        await self._shelf.keep(
            self._tenant,
            owner,
            {lock.address + _VIEW: sealed for lock in locks},
            forget=[lock.address + _VIEW for lock in old],
        )

    async def keep_trail(self, owner: SessionKeys, known: Known) -> None:
        history = self.history
        if len(history) == history.start:
            return
        locks = history.locks_for(len(history))
        sealed = seal(Trail(Outline.of(history), known.standing), locks, _TRAIL)
        self._returned[_TRAIL_NAME] = sealed
        # Agents that start alike are not one conversation, so an opening is left for none to find.
        if history.last_answer(len(history)) is not None:
            await self._shelf.keep(
                self._tenant,
                owner,
                {lock.address + _TRAIL: sealed for lock in locks},
                forget=[address + _TRAIL for address in known.trail_addresses],
                expendable=True,
            )

    async def lease(self, covered: int, holder: str, seconds: float) -> bool:
        address = self.history.exact_lock(covered).address
        return await self._shelf.lease(self._tenant, address, holder.encode(), seconds=seconds)

    async def release(self, covered: int, holder: str) -> None:
        address = self.history.exact_lock(covered).address
        await self._shelf.release(self._tenant, address, holder.encode())

    def _follow(
        self, trails: list[bytes], session_id: str, naming: Naming
    ) -> tuple[Standing, list[bytes]]:
        opened = list(self._opened(trails, _TRAIL, _TRAIL_DECODER))
        opened.sort(key=lambda each: each[1], reverse=True)
        for trail, found, addresses, _ in opened:
            if not trail.outline.marks:
                continue
            standing = follow(trail, self.history, found, named=naming is Naming.GIVEN)
            if standing is None:
                continue
            if naming is Naming.PROPOSED and standing.session_id.strip():
                return standing, addresses
            return replace(standing, session_id=session_id), addresses
        return Standing(session_id), []

    def _opened(
        self, records: list[bytes], purpose: bytes, decoder: Decoder[T]
    ) -> Iterator[tuple[T, Found, list[bytes], bytes]]:
        for sealed in dict.fromkeys(records):
            checkpoint()
            if opened := unseal(sealed, self._keys, purpose, decoder):
                record, addresses = opened
                found = next(self._places[each] for each in addresses if each in self._places)
                yield record, found, addresses, sealed

    def _name(self, covered: int) -> str:
        return self.history.locks_for(covered)[-1].address[:8].hex()


def _is_better(one: Serving, other: Serving) -> bool:
    """Of two views of the same messages. Branches share a cut, but each has its own later edits."""
    if one.agreed != other.agreed and not (one.view.job or other.view.job):
        return one.agreed > other.agreed
    return one.view.revision > other.view.revision
