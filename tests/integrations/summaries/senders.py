"""Ways in which a harness's requests reach the provider, each through a real client.

A sender is a context manager. It gives a function that posts a body to a URL and returns the
status, or None if the caller gave up waiting.
"""

import asyncio
import itertools
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2

from ctxbudget_client import AsyncClient, Client
from tests.clients.harness import HERE, PATIENCE, Driver
from tests.clients.installs import build_go_driver, install_node_project

_PYTHON_DRIVER = (sys.executable, HERE / "drivers/driver.py", "sync")


@contextmanager
def one_process(address, options, timeout=PATIENCE):
    with Client(address=address, timeout=PATIENCE) as client:
        http_client = client.http_client(library="httpx2", **options)

        def send(url, body):
            try:
                return http_client.post(url, json=body, timeout=timeout).status_code
            except httpx2.TimeoutException:
                return None

        with http_client:
            yield send


def with_short_timeout(address, options):
    return one_process(address, options, timeout=1)


@contextmanager
def cancelling(address, options):
    """It cancels each request that takes more than a second."""

    async def start():
        client = AsyncClient(address=address, timeout=PATIENCE)
        return client, client.http_client(library="httpx2", **options)

    async def post(url, body):
        try:
            return (await asyncio.wait_for(http_client.post(url, json=body), 1)).status_code
        except TimeoutError:
            return None

    with asyncio.Runner() as runner:
        client, http_client = runner.run(start())
        try:
            yield lambda url, body: runner.run(post(url, body))
        finally:
            runner.run(http_client.aclose())
            runner.run(client.close())


@contextmanager
def new_process_each_time(address, options):
    def send(url, body):
        with _driven(_PYTHON_DRIVER, address, options) as driver:
            return _post(driver, url, body)

    yield send


@contextmanager
def three_processes_at_once(address, options):
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        drivers = [stack.enter_context(_driven(_PYTHON_DRIVER, address, options)) for _ in range(3)]
        yield lambda url, body: max(pool.map(lambda each: _post(each, url, body), drivers))


@contextmanager
def three_languages_in_turn(address, options):
    with ExitStack() as stack:
        node, go = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
        commands = [
            _PYTHON_DRIVER,
            ("node", install_node_project(node) / "driver.mjs"),
            (build_go_driver(go),),
        ]
        drivers = [stack.enter_context(_driven(each, address, options)) for each in commands]
        turns = itertools.cycle(drivers)
        yield lambda url, body: _post(next(turns), url, body)


@contextmanager
def _driven(command, address, options):
    with Driver(*command) as driver:
        driver.connect(env={}, options={"address": address, "timeout": PATIENCE})
        driver.http_open(options=options)
        yield driver
        driver.flush()  # as a process does that ends normally


def _post(driver, url, body):
    headers = {"content-type": "application/json"}
    return driver.http(url=url, headers=headers, body=json.dumps(body))["status"]
