import grpc
import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import Agent, history, message, refusal
from tests.support.replicas import Replica

OVERFLOW = "This model's maximum context length is 100000 tokens. You requested 120000 tokens."


def test_each_call_is_counted_where_an_operator_would_look():
    with Replica() as replica:
        agent = Agent(replica, model="OpenAI/GPT-4o", context_window=100_000)
        decided = agent.decide([message(pb.ROLE_SYSTEM, 1_000), *history(9_000)])
        usage = pb.TokenUsage(uncached_input_tokens=500, cache_read_tokens=10_000, output_tokens=7)
        agent.record(decided, usage=usage)
        agent.record(decided, usage=usage)
        agent.record_error(agent.decide(85_000), OVERFLOW)
        agent.estimate(5)
        refusal(grpc.StatusCode.INVALID_ARGUMENT, agent.decide, 5, policy="nope")

        def metric(name, **labels):
            return replica.metric(f"ctxbudget_{name}", **labels)

        own = {"tenant": "default", "model": "gpt-4o"}
        assert metric("decisions_total", **own, action="continue") == 1
        assert metric("decisions_total", **own, action="compact") == 1
        assert metric("window_occupancy_ratio_bucket", **own, le="0.1") == 1
        assert metric("pressure_ratio_bucket", **own, le="1.0") == 1
        assert metric("pressure_ratio_count", **own) == 2
        assert metric("anchor_rejections_total", tenant="default", reason="no_anchor") == 1
        assert metric("partition_tokens_total", **own, partition="system") == 1_000
        assert metric("reported_tokens_total", **own, kind="cache_read") == 10_000
        assert metric("reported_tokens_total", **own, kind="output") == 7
        assert metric("provider_failures_total", **own, kind="context_overflow") == 1
        error = metric("estimate_error_ratio_sum", **own, source="estimated")
        assert error == pytest.approx(500 / 10_500)
        assert metric("rpcs_total", method="decide", code="invalid_argument") == 1
        assert metric("rpc_duration_seconds_count", method="recordusage") == 3
