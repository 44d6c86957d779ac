import subprocess

import pytest

from tests.compatibility import release
from tests.conftest import CONFIG, PATIENT
from tests.support.replicas import Replica

KEYS_ONLY = {"tenants": {"acme": {"api_keys": CONFIG["tenants"]["acme"]["api_keys"]}}}


@pytest.fixture(scope="session", autouse=True)
def installed_release():
    if not release.is_in_history():
        pytest.skip(f"this clone lacks commit {release.COMMIT}; run `git fetch --unshallow`")
    release.install()


@pytest.fixture
def released():
    with release.ReleasedReplica(config=KEYS_ONLY) as replica:
        yield replica


@pytest.fixture(scope="module")
def current(module_redis):
    with Replica(*PATIENT, redis_url=module_redis.url, config=KEYS_ONLY) as replica:
        yield replica


@pytest.fixture(scope="session")
def provider_url():
    """Of the stand-in provider that the release gives its examples."""
    command = [release.PYTHON, "-I", release.SOURCE / "clients" / "stand_in_provider.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as provider:
        yield provider.stdout.readline().strip()
        provider.kill()
