"""Plans, checked against the request's own JSON and not against the service's reading of it."""

import random

import pytest

from ctxbudget.core.conversation import Format
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.bodies import MESSAGES_KEY, MODELS, PROVIDER_FORMATS, make_body

SEEDS = 60
ID_KEYS = ("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId")


def call_ids(value):
    if isinstance(value, list):
        return set().union(*map(call_ids, value))
    if isinstance(value, dict):
        return {value[key] for key in ID_KEYS if key in value} | call_ids(list(value.values()))
    return set()


def forget_ids(body):
    """Gemini's calls usually have none, and are paired with their results by position."""
    for content in body["contents"]:
        for part in content["parts"]:
            (part.get("functionCall") or part.get("functionResponse") or {}).pop("id", None)


def compactions(agent, format, with_ids):
    for seed in range(SEEDS):
        rng = random.Random(seed)
        open_call = seed % 3 == 0
        body = make_body(format, seed, rng.randint(2, 30), rng.choice([100, 800]), open_call)
        ids = [call_ids(message) for message in body[MESSAGES_KEY[format]]]
        if not with_ids:
            forget_ids(body)
        tokens = agent.estimate((format, body)).measurement.tokens
        window = round(tokens * rng.uniform(0.5, 1.3))
        decided = agent.decide((format, body), context_window=window, generation=SEEDS - seed)
        if decided.action == pb.ACTION_COMPACT:
            yield body[MESSAGES_KEY[format]], ids, open_call, decided


@pytest.mark.parametrize(
    ("format", "with_ids"), [*((each, True) for each in PROVIDER_FORMATS), (Format.GEMINI, False)]
)
def test_no_plan_parts_a_call_from_its_results(new_agent, format, with_ids):
    found = list(compactions(new_agent(model=MODELS[format]), format, with_ids))
    assert len(found) > SEEDS // 2
    for messages, ids, open_call, decided in found:
        plan = decided.plan
        cut, kept = set().union(*ids[: plan.keep_from]), set().union(*ids[plan.keep_from :])
        assert not cut & kept
        assert plan.summarize_from == (messages[0].get("role") == "system")
        assert plan.summarize_from < plan.keep_from < len(messages)
        assert not open_call or ids[-1] <= kept
        assert messages[plan.keep_from - 1].get("type") != "reasoning"
        assert plan.kept_tokens + plan.freed_tokens <= decided.measurement.tokens
        for result in plan.prunable:
            assert result.message_index < plan.keep_from
            assert not with_ids or result.call_id in ids[result.message_index]


def test_a_call_id_with_half_a_surrogate_pair_can_be_in_a_plan(agent):
    call = {"id": "a\ud83d", "type": "function", "function": {"name": "run", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "word " * 4_000},
        {"role": "user", "content": "And now?"},
    ]
    decided = agent.decide((Format.OPENAI_CHAT, {"messages": messages}), context_window=4_000)
    prunable = [(each.call_id, each.message_index) for each in decided.plan.prunable]
    assert prunable == [("a\ufffd", 2)]
