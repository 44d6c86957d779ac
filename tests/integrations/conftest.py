import os
from pathlib import Path

import pytest

from ctxbudget_client._step.shared import _finish_unclosed_clients
from tests.integrations.job import WINDOW
from tests.integrations.loopback import serving
from tests.integrations.offline import OFFLINE
from tests.integrations.provider import Provider
from tests.support.llama_server import LlamaServer
from tests.support.replicas import Replica

# The packages read these as they are imported.
os.environ.update(OFFLINE)


@pytest.fixture(scope="session")
def llama():
    with LlamaServer(WINDOW, template=Path(__file__).with_name("tools.jinja")) as server:
        yield server


@pytest.fixture(scope="session")
def service():
    with Replica() as replica:
        yield replica


@pytest.fixture
def provider_class():
    return Provider


@pytest.fixture
def provider(provider_class, llama, service, monkeypatch):
    """The snippets find both servers through the variables that their packages read.

    Each provider has a port of its own and so is a new host, whose window nobody has learned.
    """
    provider = provider_class(llama)
    with serving(provider.answer) as url:
        for name in [name for name in os.environ if name.startswith("CTXBUDGET_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("CTXBUDGET_ADDRESS", service.address)
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
            monkeypatch.setenv(name, f"{url}/v1")
        for name in ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(name, url)
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
            monkeypatch.setenv(name, "none")
        yield provider
        # As at a program's exit. A summary that is still being prepared would find the provider
        # gone, and warn of that in the next test.
        _finish_unclosed_clients()
