"""The stated limits are the code's, and each is refused by name. The size limit is a scenario."""

import re
from pathlib import Path

import pytest
from grpc import StatusCode

from ctxbudget.core.conversation import Format
from ctxbudget.engine import keys, outage_memory, workers, write_behind, write_health
from ctxbudget.jsontext.density import MAX_JSON_VALUES
from ctxbudget.jsontext.limits import MAX_JSON_DEPTH, MAX_MESSAGES
from ctxbudget.server import gate, rates, reload, replica, service, wire
from ctxbudget.server.service import SERVICE_NAME
from ctxbudget.server.settings import MAX_REQUEST_BYTES
from ctxbudget.v1 import budget_pb2 as pb
from tests.server.calls import bearer, decide_request
from tests.support.agent import refusal

MIB = 2**20
CHAT = Format.OPENAI_CHAT
INVALID = StatusCode.INVALID_ARGUMENT
# The numbers in the second column of the manual's tables, by the first column.
STATED = {
    "Request size": [MAX_REQUEST_BYTES / MIB],
    "Messages in a prompt": [MAX_MESSAGES],
    "JSON depth of a prompt": [MAX_JSON_DEPTH],
    "JSON values in a prompt or a response": [MAX_JSON_VALUES],
    "Protobuf fields in a request": [wire.MAX_FIELDS],
    "Session id, model name": [keys.MAX_ID_BYTES],
    "Labels": [
        keys.MAX_LABELS,
        keys.MAX_LABEL_NAME_BYTES,
        keys.MAX_LABEL_VALUE_BYTES,
    ],
    "Calls on one connection": [replica.CALLS_PER_CONNECTION],
    "Calls that gRPC has not yet handed over": [
        replica.MIN_QUEUE_LENGTH,
        replica.MAX_QUEUE_SECONDS,
    ],
    "Calls queued or in hand": [100 * gate.TENANT_SHARE],
    "Refusals for a tenant's rate": [
        rates.REFUSALS_PER_SECOND,
        rates.PROMPT_REFUSALS,
    ],
    "A wait in the tenant's queue": [gate.MAX_WAIT_SECONDS],
    "A body's arrival, while other calls wait for its room": [
        gate.SLOW_BODY_SECONDS,
        gate.OWN_SLOW_BODY_SECONDS,
    ],
    "A large request's wait for [memory](#memory)": [gate.MAX_WAIT_SECONDS],
    "Pricing threads": [workers.THREADS],
    "CPU time for pricing one request": [service.MAX_WORK_SECONDS],
    "Records remembered for an outage": [outage_memory.MAX_REMEMBERED],
    "Decisions not yet written": [write_behind.MAX_PENDING],
}


def test_the_manual_states_the_codes_limits():
    manual = (Path(__file__).parents[2] / "docs" / "operate.md").read_text()
    rows = "".join(re.findall(r"\| Limit \|.*\n.*\n((?:\|.*\n)+)", manual))
    stated = {
        name: [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", limit)]
        for name, limit in re.findall(r"^\| (.*?) \| (.*?) \|", rows, re.MULTILINE)
    }
    assert stated == STATED
    assert f"The delay is at most {rates.MAX_REFUSAL_DELAY_SECONDS} s" in manual
    assert f"every {reload.POLL_SECONDS} s" in manual
    assert f"within {write_health.WRITE_NEWS_SECONDS * 1000:.0f} ms" in manual


def nested(depth):
    return CHAT, b'{"messages":[],"x":%b}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


def text_of(size):
    """Fewer characters than bytes."""
    return "é" * (size // 2) + "x" * (size % 2)


REQUESTS = {
    "session_id": (keys.MAX_ID_BYTES, lambda n: {"session_id": text_of(n)}),
    "model": (keys.MAX_ID_BYTES, lambda n: {"model": text_of(n)}),
    "labels": (keys.MAX_LABELS, lambda n: {"labels": {str(i): "" for i in range(n)}}),
    "name": (keys.MAX_LABEL_NAME_BYTES, lambda n: {"labels": {text_of(n): ""}}),
    "value": (keys.MAX_LABEL_VALUE_BYTES, lambda n: {"labels": {"value": text_of(n)}}),
    "depth": (MAX_JSON_DEPTH, lambda n: {"prompt": nested(n)}),
    "messages": (
        MAX_MESSAGES,
        lambda n: {"prompt": [pb.Message(role=1, tokens=1, blocks=[{"text": "x" * 16}])] * n},
    ),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_is_served_at_a_limit_and_refused_past_it(agent, name):
    limit, fields = REQUESTS[name]
    assert agent.decide(**{"prompt": 100, **fields(limit)}).ticket
    details = refusal(INVALID, agent.decide, **{"prompt": 100, **fields(limit + 1)})
    assert name in details
    assert f"limit of {limit:,}" in details


def test_json_of_too_many_values_is_refused_wherever_it_is_sent(agent):
    dense = b"[%b0]" % (b"0," * MAX_JSON_VALUES)
    decided = agent.decide(100)
    for call, *arguments in (
        (agent.decide, (CHAT, b'{"messages":%b}' % dense)),
        (agent.decide, pb.Conversation(tools_json=dense)),
        (agent.record_response, decided, CHAT, dense),
        (agent.record_response, decided, CHAT, b'{"x":%b}' % dense),
        (agent.record_response, decided, CHAT, b'{\n"x":%b}' % dense),
        (agent.record_response, decided, CHAT, b'data: {"x":%b}\n\n' % dense),
    ):
        assert f"{MAX_JSON_VALUES:,} JSON values" in refusal(INVALID, call, *arguments)


def test_too_many_protobuf_fields_are_refused_unparsed(replicas):
    # Messages that follow one another merge, and the broken text in front shows that no parser ran.
    blocks = decide_request([pb.Message(role=1, blocks=[{"text": ""}] * 1000)]).SerializeToString()
    decide = replicas[0].channel.unary_unary(f"/{SERVICE_NAME}/Decide")
    request = b"\x0a\x01\xff" + blocks * (wire.MAX_FIELDS // 2000 + 1)
    details = refusal(INVALID, decide, request, metadata=bearer("acme-key"))
    assert f"{wire.MAX_FIELDS:,} protobuf fields" in details
