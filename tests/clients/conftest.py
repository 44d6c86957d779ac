import socket
import subprocess
import sys

import pytest

from ctxbudget_client import AsyncClient, Client
from tests.clients.harness import CLIENTS, HERE, KEY, LANGUAGES, PATIENCE, Driver, Tap, unique
from tests.clients.installs import build_go_driver, install_node_project
from tests.clients.name_server import NameServer
from tests.clients.provider import Provider


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    return install_node_project(tmp_path_factory.mktemp("node-project"))


@pytest.fixture(scope="session")
def go_driver(tmp_path_factory):
    return build_go_driver(tmp_path_factory.mktemp("go-project"))


@pytest.fixture(scope="session")
def started():
    """The drivers that are running, by language."""
    return {}


@pytest.fixture(scope="session")
def drivers(request, started):
    """Gives each language's driver, which starts at its first use."""
    commands = {
        "python": lambda: (sys.executable, HERE / "drivers/driver.py", "sync"),
        "asyncio": lambda: (sys.executable, HERE / "drivers/driver.py", "asyncio"),
        "typescript": lambda: ("node", request.getfixturevalue("node_project") / "driver.mjs"),
        "go": lambda: (request.getfixturevalue("go_driver"),),
    }

    def driver_of(language):
        if language not in started:
            # Without this variable, grpc-js ignores the name server in an address.
            env = {"GRPC_NODE_USE_ALTERNATIVE_RESOLVER": "true"}
            started[language] = Driver(*commands[language](), **env)
        return started[language]

    yield driver_of
    for each in started.values():
        each.__exit__()


@pytest.fixture(params=LANGUAGES)
def driver(request, drivers):
    return drivers(request.param)


@pytest.fixture
def tap(replicas, started):
    with Tap(replicas[0]) as tap:
        yield tap
        # A report that was left waiting for this tap would hold up the driver's next test.
        tap.faults, tap.broken = [], {}
        for driver in started.values():
            if driver.address == tap.address:
                driver.attempt("flush")


@pytest.fixture
def service_env(replicas):
    return {"CTXBUDGET_ADDRESS": replicas[0].address, "CTXBUDGET_API_KEY": KEY}


@pytest.fixture(scope="session")
def provider_url():
    command = [sys.executable, CLIENTS / "stand_in_provider.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.fixture
def name_server():
    with NameServer() as server:
        yield server


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def client(tap):
    """The Python client, in the test's own process."""
    with Client(address=tap.address, api_key=KEY, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
async def async_client(tap):
    async with AsyncClient(address=tap.address, api_key=KEY, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def own_port():
    """A socket of the test's own, which refuses connections until it listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held, f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def new_session(client):
    return lambda format, model=None: client.session(
        unique("session"), format=format, model=model or unique("model")
    )
