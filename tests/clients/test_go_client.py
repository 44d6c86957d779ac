"""Gives a service to the Go client's own tests, of which some need one."""

import pytest

from tests.clients.harness import CLIENTS, LANGUAGES, run


@pytest.mark.skipif("go" not in LANGUAGES, reason="Go is not among CLIENT_LANGUAGES")
def test_goroutines_and_contexts_against_a_real_service(service_env):
    command = ("go", "test", "-count=1", "-v", ".")
    printed = run(*command, cwd=CLIENTS / "go", CTXBUDGET_TEST_SERVICE="1", **service_env)
    assert "--- SKIP" not in printed
