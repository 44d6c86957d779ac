"""Measures the store alone: `python -m tests.store.measure cost|freeze|failover`."""

import asyncio
import contextlib
import logging
import sys
import time

import redis.asyncio
import uvloop

from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.store import open_store
from ctxbudget.store.redis.server import WaitLimits
from ctxbudget.store.redis.store import RedisStore
from ctxbudget.store.redis.url import parse_url
from tests.store.library_cluster import LibraryCluster
from tests.store.waiting import LONG, Writers, eventually
from tests.support.redis_servers import RedisCluster, RedisServer, SentinelGroup, TlsRedis

VALUE = bytes(500)


async def microseconds_per_call(call, concurrency):
    calls = 3200 if concurrency == 1 else 19_200

    async def caller(number):
        for _ in range(calls // concurrency):
            await call(number)

    await call(0)
    runs = []
    for _ in range(3):
        started = time.process_time()
        await asyncio.gather(*map(caller, range(concurrency)))
        runs.append((time.process_time() - started) / calls * 1e6)
    return sorted(runs)[1]


async def report_cost(name, call):
    alone, together = [await microseconds_per_call(call, concurrency) for concurrency in (1, 64)]
    print(f"{name:28} {alone:6.0f} us alone {together:6.0f} us among 64", flush=True)


async def store_cost(name, url, wait_replicas=0):
    store = open_store(url, timeout=5, write_timeout=5, wait_replicas=wait_replicas)
    await report_store(name, store)


async def report_store(name, store):
    keys = [[f"{{{n}}}:a", f"{{{n}}}:b", "{tenant}"] for n in range(64)]
    await store.put({key: VALUE for group in keys for key in group}, ttl=LONG)
    await report_cost(f"{name} read", lambda n: store.read(keys[n]))
    await report_cost(f"{name} swap", lambda n: store.swap(keys[n][0], VALUE, VALUE, ttl=LONG))
    await store.close()


async def cost():
    await store_cost("memory", None)
    with RedisServer() as server:
        await store_cost("standalone", server.url)
        async with redis.asyncio.from_url(server.url) as plain:
            await report_cost("plain redis.asyncio GET", lambda n: plain.get(f"{{{n}}}:a"))
    with TlsRedis() as server:
        await store_cost("TLS", server.url)
    with SentinelGroup(down_after=60) as group:
        await store_cost("Sentinel, waiting", group.url, wait_replicas=1)
    with RedisCluster() as cluster:
        await store_cost("Cluster", cluster.url)
        library = LibraryCluster(parse_url(cluster.url), WaitLimits(5, 5, 0))
        await report_store("redis-py's Cluster", RedisStore(library, 5))


async def freeze():
    waits = []

    async def reader(number):
        await asyncio.sleep(number / 1000)
        for _ in range(20):
            started = time.monotonic()
            with contextlib.suppress(StoreUnavailableError):
                await store.read(["k"])
            waits.append(time.monotonic() - started)

    with RedisServer() as server:
        store = open_store(server.url)
        server.freeze()
        await asyncio.gather(*map(reader, range(200)))
        await store.close()
    print(f"the slowest of {len(waits)} reads failed after {max(waits) * 1000:.0f} ms")


async def report_loss(name, url, event, wait_replicas):
    store = open_store(url, timeout=5, wait_replicas=wait_replicas)
    async with Writers(store, count=64) as writers:
        await writers.progress(3000)
        await asyncio.to_thread(event)
        await writers.progress(3000)
    await store.close()
    reader = open_store(url, timeout=5)
    lost = (await eventually(lambda: reader.read(writers.acknowledged))).count(None)
    await reader.close()
    print(f"{name}, waiting for {wait_replicas}: lost {lost} of {len(writers.acknowledged)}")


async def failover():
    for event, wait_replicas in [("failover", 0), *[("failover", 1), ("kill_primary", 1)] * 3]:
        with SentinelGroup() as group:
            await report_loss(f"Sentinel {event}", group.url, getattr(group, event), wait_replicas)
    with RedisCluster(replicas=2) as cluster:
        await report_loss("Cluster kill", cluster.url, cluster.primaries[0].stop, 1)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    uvloop.run({"cost": cost, "freeze": freeze, "failover": failover}[sys.argv[1]]())
