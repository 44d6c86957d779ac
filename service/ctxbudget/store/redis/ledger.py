"""The ledger in Redis. `store.ledger` has the contract, and `lua/accounts.lua` the layout.

It uses only strings and sorted sets, so that a Redis user whose ACL was written for sessions needs
no more permissions.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.msgpack import Decoder

from ctxbudget.core.spend.budgets import Balance
from ctxbudget.core.spend.figures import STAND_IN_USD_PER_TOKEN, Figures
from ctxbudget.store.ledger import (
    MAX_RECEIPTS,
    OVERFLOW,
    RECEIPT_LENGTH,
    SUPERSEDED_SECONDS,
    Charge,
    Place,
    Reservation,
    Reserved,
    overflow_key,
)
from ctxbudget.store.redis.connection import Command, Replies
from ctxbudget.store.redis.scripts import script
from ctxbudget.store.redis.server import Traffic

_KEYS_PER_READ = 500

_RESERVE = script("accounts", "reserve")
_REVISE = script("accounts", "revise")
_SETTLE = script("index", "accounts", "settle")
_SETTLE_TERMS = (
    MAX_RECEIPTS * RECEIPT_LENGTH,
    Figures._fields.index("unpriced_tokens") + 1,
    STAND_IN_USD_PER_TOKEN,
)

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode
_RESERVED, _BALANCES = Decoder(Reserved), Decoder(list[Balance])
_BALANCE, _ROW = Decoder(Balance), Decoder(tuple[str, Figures])


class RedisLedger:
    def __init__(self, run: Callable[[Traffic, Sequence[Command]], Awaitable[Replies]]) -> None:
        """`run` raises StoreUnavailableError for a command that Redis refuses."""
        self._run = run

    async def reserve(self, reservation: Reservation) -> Reserved:
        argument = (reservation, SUPERSEDED_SECONDS)
        reply = await self._eval(Traffic.URGENT, _RESERVE, _reserving_keys(reservation), argument)
        return _RESERVED.decode(reply)

    async def revise(self, reservation: Reservation) -> None:
        await self._eval(Traffic.URGENT, _REVISE, _reserving_keys(reservation), reservation)

    async def settle(self, charge: Charge) -> list[Balance] | None:
        entry = charge.entry
        keys = [entry.ranking.key, f"{entry.ranking.key}:expiry", entry.receipts.key]
        keys += _account_keys(entry.accounts)
        for place, _ in entry.rows:
            keys += (place.key, place.register, overflow_key(place.register))
        if charge.reservation_key:
            keys.append(charge.reservation_key)
        reply = await self._eval(Traffic.DURABLE, _SETTLE, keys, (charge, *_SETTLE_TERMS))
        return None if reply is None else _BALANCES.decode(reply)

    async def balances(self, keys: Sequence[str]) -> list[Balance]:
        return [balance or Balance() for balance in await self._read(keys, _BALANCE)]

    async def rows(self, register: str) -> list[tuple[str, Figures]]:
        [members] = await self._run(Traffic.ORDINARY, [("ZRANGE", register, 0, -1)])
        if not members:
            return []
        keys = [f"{register}:{member.decode()}" for member in members]
        shared, *own = await self._read([overflow_key(register), *keys], _ROW)
        rows = [row for row in own if row]
        return [*rows, (OVERFLOW, shared[1])] if shared else rows

    async def _eval(self, traffic: Traffic, text: bytes, keys: list[str], argument: object) -> Any:
        [reply] = await self._run(traffic, [("EVAL", text, len(keys), *keys, _encode(argument))])
        return reply

    async def _read(self, keys: Sequence[str], decoder: Decoder[T]) -> list[T | None]:
        """A page at a time, so that neither Redis nor the event loop is held up."""
        records: list[T | None] = []
        for start in range(0, len(keys), _KEYS_PER_READ):
            page = [("GET", key) for key in keys[start : start + _KEYS_PER_READ]]
            records += (_open(each, decoder) for each in await self._run(Traffic.ORDINARY, page))
        return records


def _open(stored: bytes | None, decoder: Decoder[T]) -> T | None:
    try:
        return decoder.decode(stored) if stored else None
    except msgspec.DecodeError:
        return None


def _reserving_keys(reservation: Reservation) -> list[str]:
    keys = [reservation.key, *_account_keys(place for place, _ in reservation.accounts)]
    return [*keys, reservation.latest_key] if reservation.latest_key else keys


def _account_keys(places: Iterable[Place]) -> list[str]:
    keys: list[str] = []
    for place in places:
        keys += (place.key, f"{place.key}:held")
        if place.register:
            shared = overflow_key(place.register)
            keys += (place.register, shared, f"{shared}:held")
    return keys
