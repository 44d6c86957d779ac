"""Redis Cluster: each command goes to the primary of its key's slot.

Why not redis-py's own Cluster client: it gives each concurrent call a connection and a round trip
to itself, where this router shares them. With 64 calls at once it took three to six times the CPU
per call, and up to half as much again for a call alone. With a shard lost the two did equally well.
Sharing a connection also lets one WAIT confirm a whole batch of writes. To compare the two,
run `python -m tests.store.measure cost`.

A command that Redis redirects has not run, so following the redirect cannot apply a write twice.
"""

import asyncio
import random
import time
from collections.abc import Sequence

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, MovedError, ResponseError

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.store.redis.connection import Command, Replies
from ctxbudget.store.redis.discovery import Discovery
from ctxbudget.store.redis.errors import describe
from ctxbudget.store.redis.server import Server, Traffic, WaitLimits
from ctxbudget.store.redis.url import Endpoint, RedisUrl

_NODES_ASKED = 3
_MAX_REDIRECTS = 3

# For each command's index: its server, and whether to send ASKING first, as a moving slot needs.
_Routes = dict[int, tuple[Endpoint, bool]]


class Cluster:
    def __init__(self, url: RedisUrl, limits: WaitLimits) -> None:
        self._url = url
        self._limits = limits
        self._servers: dict[Endpoint, Server] = {}
        self._members = set(url.endpoints)
        self._owners: list[Endpoint | None] = []  # by slot
        # Any node will do for a slot without an owner: it redirects, or says the cluster is down.
        self._any_node = url.endpoints[0]
        self._closed = False
        self._discovery = Discovery(self._map_slots)

    def shard_of(self, key: str) -> Endpoint | None:
        return self._owners[key_slot(key.encode())] if self._owners else None

    async def run(self, traffic: Traffic, commands: Sequence[Command]) -> Replies:
        timeout = self._limits.timeout_of(traffic)
        if not self._owners:
            async with self._discovery.found_within(timeout):
                return await self.run(traffic, commands)
        deadline = time.monotonic() + timeout
        owners = (self.shard_of(_key(command)) or self._any_node for command in commands)
        routes = {index: (owner, False) for index, owner in enumerate(owners)}
        replies: Replies = [None] * len(commands)
        await self._send(traffic, commands, routes, replies)
        for _ in range(_MAX_REDIRECTS):
            routes = _redirects(routes, replies)
            if not routes:
                break
            async with self._discovery.found_within(deadline - time.monotonic()):
                await self._send(traffic, commands, routes, replies)
        return replies

    async def close(self) -> None:
        self._closed = True
        await self._discovery.close()
        await asyncio.gather(*(node.close() for node in self._servers.values()))

    async def _send(
        self, traffic: Traffic, commands: Sequence[Command], routes: _Routes, replies: Replies
    ) -> None:
        """Run the routed commands, all nodes at once, and put each reply in its command's place."""
        shares: dict[Endpoint, list[tuple[int | None, Command]]] = {}
        for index, (endpoint, asking) in routes.items():
            share = shares.setdefault(endpoint, [])
            if asking:
                share.append((None, ("ASKING",)))
            share.append((index, commands[index]))
        answers = await asyncio.gather(
            *(
                self._server(endpoint).run(traffic, [command for _, command in share])
                for endpoint, share in shares.items()
            )
        )
        for share, answer in zip(shares.values(), answers, strict=True):
            for (place, _), reply in zip(share, answer, strict=True):
                if place is not None:
                    replies[place] = reply

    def _server(self, endpoint: Endpoint) -> Server:
        if self._closed:
            raise StoreUnavailableError("Redis: the store is closed")
        if endpoint not in self._servers:
            self._servers[endpoint] = Server(
                endpoint, self._url.options, self._limits, on_trouble=self._discovery.hurry
            )
        return self._servers[endpoint]

    async def _map_slots(self) -> None:
        asked, ranges = await self._ask_for_slots()
        owners: list[Endpoint | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        members = set(self._url.endpoints)
        for first, last, *servers in ranges:
            # An empty host means the one that was asked.
            endpoints = [
                Endpoint(host.decode() if host else asked.host, port) for host, port, *_ in servers
            ]
            owners[first : last + 1] = endpoints[:1] * (last + 1 - first)
            members.update(endpoints)
        self._owners, self._members, self._any_node = owners, members, asked
        departed = [self._servers.pop(endpoint) for endpoint in self._servers.keys() - members]
        await asyncio.gather(*(node.close() for node in departed))

    async def _ask_for_slots(self) -> tuple[Endpoint, Replies]:
        """Take the first answer from a few nodes, so that a frozen one delays nothing."""
        sample = random.sample(list(self._members), min(_NODES_ASKED, len(self._members)))
        waiting = {
            self._server(endpoint).run(Traffic.ORDINARY, [("CLUSTER", "SLOTS")]): endpoint
            for endpoint in sample
        }
        cause = "the cluster has no slots assigned"
        try:
            while waiting:
                done, _ = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
                answer = done.pop()
                endpoint = waiting.pop(answer)
                if error := answer.exception():
                    cause = str(error)
                elif isinstance(ranges := answer.result()[0], ResponseError):
                    cause = f"{endpoint} {describe(ranges)}; check that it is a cluster node"
                elif ranges:
                    return endpoint, ranges
        finally:
            for answer in waiting:
                if not answer.cancel():
                    answer.exception()  # or asyncio would log it as never retrieved
        raise StoreUnavailableError(cause)


def _key(command: Command) -> str:
    return str(command[3] if command[0] == "EVAL" else command[1])


def _redirects(routes: _Routes, replies: Replies) -> _Routes:
    return {
        index: (Endpoint(reply.host or asked.host, reply.port), not isinstance(reply, MovedError))
        for index, (asked, _) in routes.items()
        if isinstance(reply := replies[index], AskError)  # MovedError is one too
    }
