"""What a release stored opens whole in every later one."""

import json
from base64 import b64decode
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
import yaml
from msgspec.msgpack import Decoder

from ctxbudget.config import load
from ctxbudget.core.decision import Decision
from ctxbudget.core.limits import ranges, sharing
from ctxbudget.core.stored import version_1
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
from tests.support.agent import Agent, codes
from tests.support.redis_servers import RedisServer
from tests.support.replicas import Replica

HERE = Path(__file__).parent
READERS = {
    ":state": (Session, version_1.session),
    ":model": (TenantModelState, version_1.tenant_model),
    ":last": (Decision, version_1.decision),
}


class Sample:
    def __init__(self, release):
        self.fields = json.loads((HERE / f"stored-by-{release}.json").read_text())
        self.records = {key: b64decode(value) for key, value in self.fields["records"].items()}
        self.ticket = b64decode(self.fields["ticket"])

    def opened(self, suffix):
        kind, convert = READERS[suffix]
        values = (value for key, value in self.records.items() if key.endswith(suffix))
        return [unwrap(value, Decoder(kind), convert) for value in values]


HOSTLESS, WITH_HOSTS = Sample("7d680c0"), Sample("0a06629")


@pytest.fixture(scope="module")
def empty_service():
    with RedisServer() as server, Replica("--redis-timeout-ms", 10_000, redis_url=server.url) as up:
        yield server, up
        assert up.metric("ctxbudget_unreadable_records_total") == 0


@pytest.fixture(params=[HOSTLESS, WITH_HOSTS], ids=["7d680c0", "0a06629"])
def sample(request):
    return request.param


@pytest.fixture
def restored(empty_service, sample):
    server, replica = empty_service
    server.client().flushall()
    server.client().mset(sample.records)
    return replica


def test_a_stored_session_is_found_under_its_keys(restored):
    found = Agent(restored, session_id="sample").inspect()
    assert [(each.prompt_tokens, each.local_tokens) for each in found.anchors] == [(22_000, 20_000)]
    last = found.last_decision
    assert (last.action, last.cause) == (pb.ACTION_COMPACT, pb.CAUSE_PROVIDER_REFUSED)
    assert last.labels == {"team": "search"}
    assert last.formula == "22,000 + (190,000 - 20,000) x 1.1 = 209,000"
    assert {each.scope for each in found.learned_ratios} == {pb.SCOPE_SESSION, pb.SCOPE_TENANT}


def test_a_stored_ticket_is_accepted_and_its_session_is_written_anew(restored, sample):
    agent = Agent(restored, session_id="chained")
    recorded = agent.record(SimpleNamespace(ticket=sample.ticket), sample.fields["ticket_tokens"])
    assert recorded.anchored and recorded.next_ticket
    assert agent.inspect().anchors[0].prompt_tokens == sample.fields["ticket_tokens"]
    state = decode_state(open_ticket(sample.ticket, "ticket").pricing_state)
    assert state.format == pb.FORMAT_OPENAI_RESPONSES


def test_the_parts_that_inspect_does_not_show_open_too(sample):
    sessions = sample.opened(":state")
    (troubled,) = (session for session in sessions if session.refusal)
    assert troubled.suspect.point == Observation(21_000, 90_000)
    assert (troubled.refusal.local, troubled.refusal.blames_input) == (190_000, True)
    assert troubled.receipts and troubled.version == 5
    assert [session.chain.key.model for session in sessions if session.chain] == ["gpt-5"]
    assert len(sample.opened(":last")) == (5 if sample is HOSTLESS else 8)


def test_hostless_limits_hold_for_requests_that_name_no_host():
    (troubled,) = (session for session in HOSTLESS.opened(":state") if session.refusal)
    (shared,) = HOSTLESS.opened(":model")
    now_ns = shared.limits[0].limit.learned_ns
    evidence = ranges.evidence_of(troubled, HostKey("gpt-5", "", 200_000), 0, now_ns)
    in_force = ranges.in_force(evidence) + sharing.binding(shared, evidence, now_ns)
    assert [(limit.value, limit.streak) for limit in in_force] == [(148_500, 1), (180_000, 0)]


def test_records_with_evidence_by_host_open_whole():
    hosted, _ = (each for each in WITH_HOSTS.opened(":state") if each.part_refusal)
    (evidence,) = hosted.hosts
    assert (evidence.key.host, evidence.reading) == ("a.example", Reading.TWICE)
    assert [(limit.kind, limit.value) for limit in evidence.limits] == [(LimitKind.IMAGES, 4)]
    assert (evidence.accepted.input, hosted.part_refusal.message_index) == (1_500, 3)
    (shared,) = WITH_HOSTS.opened(":model")
    assert [(each.limit.value, len(each.witnesses)) for each in shared.limits] == [
        (4, 2),
        (180_000, 1),
    ]
    assert (shared.readings[0].reading, shared.preambles[0].votes) == (Reading.TWICE, (100, 100))
    assert open_ticket(WITH_HOSTS.ticket, "ticket").has_tools


@pytest.mark.parametrize("sample", [WITH_HOSTS])
def test_a_stored_ticket_is_extended_with_all_of_its_settings(restored, sample):
    agent = Agent(restored, session_id="noted", model="gpt-5")
    ticket = b64decode(sample.fields["noted_ticket"])
    decided = agent.decide((pb.FORMAT_OPENAI_CHAT, {}), after=ticket)
    assert decided.measurement.local_tokens == sample.fields["noted_tokens"] > 1_000
    assert "UNKNOWN_BLOCK" in codes(decided)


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
