"""What a release stored opens whole in every later one."""

import json
from base64 import b64decode
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
import redis
import yaml
from msgspec.msgpack import Decoder

from ctxbudget.config import load
from ctxbudget.core.decision import Decision
from ctxbudget.core.limits import ranges, sharing
from ctxbudget.core.stored.envelope import unwrap
from ctxbudget.core.stored.state import (
    HostKey,
    LimitKind,
    Observation,
    Reading,
    Session,
    TenantModelState,
)
from ctxbudget.core.stored.ticket import open_ticket
from ctxbudget.pricing.running_totals import decode_state
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import Agent
from tests.support.redis_servers import RedisServer
from tests.support.replicas import Replica

HERE = Path(__file__).parent
SAMPLE = json.loads((HERE / "stored-v1.json").read_text())
RECORDS = {key: b64decode(value) for key, value in SAMPLE["records"].items()}
TICKET = b64decode(SAMPLE["ticket"])


def opened(suffix, kind, records=RECORDS):
    return [unwrap(value, Decoder(kind)) for key, value in records.items() if key.endswith(suffix)]


@pytest.fixture(scope="module")
def restored():
    with RedisServer() as server, Replica("--redis-timeout-ms", 10_000, redis_url=server.url) as up:
        with redis.Redis.from_url(server.url) as client:
            client.mset(RECORDS)
        yield up
        assert up.metric("ctxbudget_unreadable_records_total") == 0


def test_a_stored_session_is_found_under_its_keys(restored):
    found = Agent(restored, session_id="sample").inspect()
    assert [(each.prompt_tokens, each.local_tokens) for each in found.anchors] == [(22_000, 20_000)]
    assert found.last_decision.action == pb.ACTION_COMPACT
    assert found.last_decision.labels == {"team": "search"}
    assert found.last_decision.formula == "22,000 + (190,000 - 20,000) x 1.1 = 209,000"
    assert {each.scope for each in found.learned_ratios} == {pb.SCOPE_SESSION, pb.SCOPE_TENANT}


def test_a_stored_ticket_is_accepted(restored):
    agent = Agent(restored, session_id="chained")
    recorded = agent.record(SimpleNamespace(ticket=TICKET), SAMPLE["ticket_tokens"])
    assert recorded.anchored
    assert (
        decode_state(open_ticket(TICKET, "ticket").pricing_state).format
        == pb.FORMAT_OPENAI_RESPONSES
    )


def test_the_parts_that_inspect_does_not_show_open_too():
    sessions = opened(":state", Session)
    (troubled,) = (session for session in sessions if session.refusal)
    assert troubled.suspect.point == Observation(21_000, 90_000)
    assert (troubled.refusal.local, troubled.refusal.blames_input) == (190_000, True)
    assert [(limit.tokens, limit.streak) for limit in troubled.released_limits] == [(148_500, 1)]
    assert [session.chain.key.model for session in sessions if session.chain] == ["gpt-5"]
    (shared,) = opened(":model", TenantModelState)
    assert [(limit.kind, limit.tokens) for limit in shared.released_limits] == [
        (LimitKind.WINDOW, 180_000)
    ]
    assert len(opened(":last", Decision)) == 5


def test_the_limits_of_the_first_release_hold_on_any_host():
    (troubled,) = (session for session in opened(":state", Session) if session.refusal)
    (shared,) = opened(":model", TenantModelState)
    now_ns = shared.released_limits[0].learned_ns
    evidence = ranges.evidence_of(troubled, HostKey("gpt-5", "a.example", 200_000), 0, now_ns)
    in_force = ranges.in_force(evidence) + sharing.binding(shared, evidence, now_ns)
    assert [limit.value for limit in in_force] == [148_500, 180_000]


def test_records_with_evidence_by_host_open_whole():
    sample = json.loads((HERE / "stored-v1-hosts.json").read_text())
    records = {key: b64decode(value) for key, value in sample["records"].items()}
    hosted, _ = (each for each in opened(":state", Session, records) if each.part_refusal)
    (evidence,) = hosted.hosts
    assert (evidence.key.host, evidence.reading) == ("a.example", Reading.TWICE)
    assert [(limit.kind, limit.value) for limit in evidence.limits] == [(LimitKind.IMAGES, 4)]
    assert (evidence.accepted.input, hosted.part_refusal.message_index) == (1_500, 3)
    (shared,) = opened(":model", TenantModelState, records)
    assert [(each.limit.value, len(each.witnesses)) for each in shared.limits] == [
        (4, 2),
        (180_000, 1),
    ]
    assert (shared.readings[0].reading, shared.preambles[0].votes) == (Reading.TWICE, (100, 100))
    assert all(each.cause_number for each in opened(":last", Decision, records))
    assert open_ticket(b64decode(sample["ticket"]), "ticket").has_tools


def test_a_config_of_format_1_loads_whole():
    path = HERE / "config-v1.yaml"
    written, config = yaml.safe_load(path.read_text()), load([path])
    acme = config.tenants["acme"]
    expected = written["policies"]["everything"]
    del expected["extends"]
    assert expected.items() <= msgspec.structs.asdict(acme.policy("everything")).items()
    assert acme.policy("").retain_ratio == 0.2
    window = acme.model("azure/prod-chat").window
    assert (window.size, window.input_cap, window.output_cap) == (128_000, 100_000, 4_096)
    assert (acme.requests_per_second, acme.burst, acme.max_sessions) == (50, 100, 1_000)
    assert (acme.session_ttl_seconds, acme.live_seconds) == (7_200, 600)
    assert config.operator_digests == set(written["operator_keys"])
    assert list(config.tenants_by_digest) == written["tenants"]["acme"]["api_keys"]
