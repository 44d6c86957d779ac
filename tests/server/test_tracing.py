"""Spans reach a real OTLP collector inside the caller's trace, and only when they are asked for."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as otlp_grpc

from ctxbudget.server.tracing import start_tracing
from ctxbudget.tenants import key_digest
from ctxbudget.v1 import budget_pb2 as pb
from tests.server.calls import bearer, chat, decide_request, status_of, tenants
from tests.support.replicas import Replica

TRACE, PARENT = "ab" * 16, "cd" * 8
SECRET = "hush-hush"
NOWHERE = "http://127.0.0.1:0"


class Collector(otlp_grpc.TraceServiceServicer):
    def __init__(self):
        self.batches = []

    def Export(self, request, _):
        self.batches += request.resource_spans
        return otlp.ExportTraceServiceResponse()


def attributes(owner):
    return {each.key: each.value.ListFields()[0][1] for each in owner.attributes}


def test_a_call_is_a_span_in_its_callers_trace_and_holds_none_of_its_text():
    server, collector = grpc.server(ThreadPoolExecutor(1)), Collector()
    otlp_grpc.add_TraceServiceServicer_to_server(collector, server)
    endpoint = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    request = decide_request(chat(SECRET), SECRET, SECRET, labels={SECRET: SECRET}, host=SECRET)
    config = {"admin_keys": [key_digest("admin")], **tenants(acme={})}
    try:
        with Replica(config=config, env=variables) as replica:
            for sampled, policy in (("01", ""), ("01", SECRET), ("00", "")):
                request.policy = policy
                parent = ("traceparent", f"00-{TRACE}-{PARENT}-{sampled}")
                metadata = [*bearer("acme"), parent, ("baggage", f"{SECRET}={SECRET}")]
                status_of(replica.stub.Decide, request, metadata=metadata)
            deletion = pb.DeleteSessionRequest(tenant="acme", session_id=SECRET)
            replica.stub.DeleteSession(deletion, metadata=bearer("admin"))
            assert replica.terminate() == 0
    finally:
        server.stop(0).wait()
    answered, refused, deleted = (
        span for batch in collector.batches for scope in batch.scope_spans for span in scope.spans
    )
    assert attributes(collector.batches[0].resource)["service.name"] == "ctxbudget"
    assert (answered.trace_id.hex(), answered.parent_span_id.hex()) == (TRACE, PARENT)
    assert answered.name == "ctxbudget.v1.BudgetService/Decide"
    expected = {"ctxbudget.tenant": "acme", "ctxbudget.action": "ACTION_CONTINUE"}
    assert attributes(answered).items() >= expected.items()
    assert {name: value for name, value in attributes(refused).items() if "ctxb" not in name} == {
        "rpc.system.name": "grpc",
        "rpc.method": refused.name,
        "rpc.response.status_code": "INVALID_ARGUMENT",
    }
    by_admin = {"ctxbudget.tenant": "acme", "ctxbudget.key": "admin"}
    assert attributes(deleted).items() >= by_admin.items()
    assert SECRET not in str(collector.batches)


@pytest.fixture
def started_with(monkeypatch):
    def start(**variables):
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(f"OTEL_{name}", value)
        if spans := start_tracing():
            spans.close()
        return spans is not None

    return start


def test_only_the_standard_variables_turn_it_on(started_with):
    assert not started_with()
    assert not started_with(SERVICE_NAME="a", EXPORTER_OTLP_METRICS_ENDPOINT=NOWHERE)
    assert not started_with(EXPORTER_OTLP_ENDPOINT=NOWHERE, TRACES_EXPORTER="none")
    assert not started_with(EXPORTER_OTLP_ENDPOINT=NOWHERE, SDK_DISABLED="True")
    assert started_with(EXPORTER_OTLP_TRACES_ENDPOINT=NOWHERE)
    assert started_with(TRACES_EXPORTER="console")


def test_where_it_cannot_be_had_the_log_says_why(started_with, monkeypatch, caplog):
    assert not started_with(TRACES_EXPORTER="zipkin")
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace.export", None)
    assert not started_with(EXPORTER_OTLP_ENDPOINT=NOWHERE)
    unknown, missing = (record.fields["problem"] for record in caplog.records)
    assert "OTEL_TRACES_EXPORTER" in unknown and "`otel` extra" in missing
