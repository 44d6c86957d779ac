"""Who may call, and as which tenant."""

import queue
from pathlib import Path

import pytest
from grpc import StatusCode
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from ctxbudget.server.replica import running
from ctxbudget.server.service import SERVICE_NAME
from ctxbudget.server.settings import Settings, StartupError
from ctxbudget.tenants import key_digest
from ctxbudget.v1 import budget_pb2 as pb
from tests.server.calls import SERVING, bearer, health, status_of
from tests.support.agent import refusal

METHODS = [method.name for method in pb.DESCRIPTOR.services_by_name["BudgetService"].methods]
READ_ONLY = ["Inspect", "ListSessions", "GetSpend"]


@pytest.mark.parametrize(
    "header", [None, "", "Bearer", "Bearer wrong", "acme-key", "Basic acme-key", "Bearer ACME-KEY"]
)
def test_every_method_needs_a_known_key(replicas, header):
    metadata = [] if header is None else [("authorization", header)]
    for method in METHODS:
        call = replicas[0].channel.unary_unary(f"/{SERVICE_NAME}/{method}")
        details = refusal(StatusCode.UNAUTHENTICATED, call, b"", metadata=metadata)
        assert "acme" not in details.lower()


def test_the_digest_in_the_config_is_no_key(new_agent):
    refusal(StatusCode.UNAUTHENTICATED, new_agent(key=key_digest("acme-key")).decide, 100)


def test_health_and_reflection_need_no_key(replicas):
    channel = replicas[0].channel
    assert {health(channel, name) for name in ("", SERVICE_NAME, "liveness")} == {SERVING}
    refusal(StatusCode.NOT_FOUND, health, channel, "another")
    services = ProtoReflectionDescriptorDatabase(channel).get_services()
    assert {SERVICE_NAME, "grpc.health.v1.Health"} <= set(services)


def test_a_tenants_keys_reach_the_same_sessions(agent, new_agent):
    agent.anchor(10_000, at=8_000)
    rotated = new_agent(key="acme-next-key", session_id=agent.session_id, **agent.fields)
    assert rotated.decide(8_000).measurement.tokens == 10_000


def test_an_operator_reads_the_tenant_that_it_names(agent, new_agent):
    agent.anchor(10_000, at=8_000, labels={"run": agent.session_id})
    operator = new_agent(key="operator-key", session_id=agent.session_id)
    assert operator.inspect(tenant="acme").anchors[0].prompt_tokens == 10_000
    refusal(StatusCode.NOT_FOUND, operator.inspect, tenant="globex")
    listed = operator.call("ListSessions", tenant="acme", labels={"run": agent.session_id})
    assert [each.session_id for each in listed.sessions] == [agent.session_id]
    for name in ("", "nobody"):
        assert "tenant" in refusal(StatusCode.INVALID_ARGUMENT, operator.inspect, tenant=name)


@pytest.mark.parametrize("method", sorted(set(METHODS) - set(READ_ONLY)))
def test_an_operator_may_do_nothing_else(new_agent, method):
    refusal(StatusCode.PERMISSION_DENIED, new_agent(key="operator-key").call, method)


@pytest.mark.parametrize("method", [*READ_ONLY, "DeleteSession", "ResetLearned"])
def test_a_tenant_cannot_name_another_or_learn_which_exist(agent, method):
    answers = {
        refusal(StatusCode.PERMISSION_DENIED, agent.call, method, tenant=name)
        for name in ("globex", "nobody", "ACME")
    }
    assert len(answers) == 1


def test_the_tenant_comes_from_the_key_alone(replicas, agent, new_agent):
    decided = agent.decide(8_000)
    other = new_agent(key="globex-key", session_id=agent.session_id, **agent.fields)
    refusal(StatusCode.INVALID_ARGUMENT, other.record, decided, 99_000)
    refusal(StatusCode.INVALID_ARGUMENT, other.decide, 100, decided.ticket)
    assert agent.record(decided, 10_000).anchored
    claims = [*bearer("globex-key"), ("tenant", "acme"), ("x-tenant-id", "acme")]
    request = pb.InspectRequest(session_id=agent.session_id)
    refusal(StatusCode.NOT_FOUND, replicas[0].stub.Inspect, request, metadata=claims)


def test_a_strangers_body_is_not_waited_for(replicas):
    call = replicas[0].channel.stream_unary(f"/{SERVICE_NAME}/Decide")
    never_sent = queue.SimpleQueue()
    try:
        assert status_of(call, iter(never_sent.get, None), timeout=60) == StatusCode.UNAUTHENTICATED
    finally:
        never_sent.put(None)


@pytest.mark.parametrize("address", ["0.0.0.0:0", ":0", "[::]:0", "192.0.2.1:0", "host.test:0"])
async def test_without_keys_only_loopback_is_served(address):
    # Half a TLS setting is refused next, so nothing is bound even if this check is broken.
    with pytest.raises(StartupError, match="--allow-unauthenticated"):
        async with running(Settings(listen=address, tls_key=Path("key"))):
            pass


async def test_a_flag_lifts_that_check():
    settings = Settings(listen="0.0.0.0:0", allow_unauthenticated=True, tls_key=Path("key"))
    with pytest.raises(StartupError, match="TLS needs both"):
        async with running(settings):
            pass


async def test_a_port_in_use_is_not_shared(replicas):
    with pytest.raises(StartupError, match="in use"):
        async with running(Settings(listen=replicas[0].address, metrics_listen="")):
            pass
