"""Histories that the provider holds, followed without `next_ticket`."""

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import codes

RESPONSES = pb.FORMAT_OPENAI_RESPONSES


def start(agent, *output, **link):
    decided = agent.decide((RESPONSES, {"input": "word " * 20_000, **link}))
    usage = {"input_tokens": decided.measurement.local_tokens, "output_tokens": 500}
    response = {"object": "response", "id": "r1", "output": output, "usage": usage}
    assert agent.record_response(decided, RESPONSES, response).anchored


@pytest.mark.parametrize(
    ("first", "link", "model", "held", "warning"),
    [
        ({}, {"previous_response_id": "r1"}, "gpt-5", True, None),
        ({}, {"previous_response_id": "r1"}, "gpt-4o", True, None),
        ({}, {"previous_response_id": "r0"}, "gpt-5", True, "CHAIN_ASSUMED"),
        ({"conversation": "c1"}, {"conversation": {"id": "c1"}}, "gpt-5", True, None),
        ({"conversation": "c1"}, {"conversation": "c2"}, "gpt-5", False, "SERVER_STATE"),
    ],
)
def test_a_request_inherits_the_history_that_it_names(agent, first, link, model, held, warning):
    start(agent, **first)
    decided = agent.decide((RESPONSES, {"input": "Next.", **link}), model=model)
    assert (decided.measurement.tokens > 15_000) == held
    assert codes(decided) & {"CHAIN_ASSUMED", "SERVER_STATE"} == {warning} - {None}


def test_the_providers_own_compaction_replaces_what_it_holds(agent):
    start(agent, {"type": "compaction", "id": "c", "encrypted_content": "gAAAA"})
    decided = agent.decide((RESPONSES, {"input": "Next.", "previous_response_id": "r1"}))
    assert decided.measurement.tokens < 1_000 and "SERVER_STATE" in codes(decided)
