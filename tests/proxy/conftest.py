import socket

import pytest

from tests.proxy.process import ProxyProcess
from tests.proxy.upstream import Upstream


@pytest.fixture(scope="session")
def _upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def upstream(_upstream):
    _upstream.reset()
    return _upstream


@pytest.fixture(scope="session")
def nowhere():
    """An address that refuses connections. It is held, so that no other server is given it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session")
def _proxy(_upstream, nowhere):
    upstreams = (
        _upstream.url,
        f"/team={_upstream.url}/deployments/team",
        f"/team/other={_upstream.url}/other/",
        f"/down=http://{nowhere}",
    )
    flags = ("--max-body-mb=1", "--max-held-mb=4", "--keep-alive-seconds=0.1")
    with ProxyProcess(*(f"--upstream={each}" for each in upstreams), *flags) as proxy:
        yield proxy


@pytest.fixture
def proxy(_proxy, upstream):
    """One for most tests. What it learns of a window holds for a model's name."""
    return _proxy
