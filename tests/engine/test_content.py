"""What prompts hold, and what a bad request is told."""

import base64
import io
import json
import random

import grpc
import pytest
from PIL import Image

from ctxbudget.core.conversation import Format
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import Agent, as_prompt, codes, refusal
from tests.support.bodies import make_body, split_body
from tests.support.replicas import Replica

CHAT, ANTHROPIC = pb.FORMAT_OPENAI_CHAT, pb.FORMAT_ANTHROPIC_MESSAGES
INVALID = grpc.StatusCode.INVALID_ARGUMENT
FORMATS = [each for each in Format if each]


def said(content):
    return {"messages": [{"role": "user", "content": content}]}


def tokens(agent, format, body, **fields):
    return agent.estimate((format, body), session_id="", **fields).measurement.tokens


@pytest.mark.parametrize("in_result", [False, True])
def test_an_image_is_priced_by_its_dimensions(agent, in_result):
    def price(image):
        saved = io.BytesIO()
        image.save(saved, "PNG", compress_level=1)
        data = base64.b64encode(saved.getvalue()).decode()
        block = {"type": "image", "source": {"type": "base64", "media_type": "image/png"}}
        block["source"]["data"] = data
        if in_result:
            block = {"type": "tool_result", "tool_use_id": "a", "content": [block]}
        return tokens(agent, ANTHROPIC, said([block]), model="claude-sonnet-4-5")

    noise = Image.frombytes("RGB", (1024, 1024), random.Random(1).randbytes(3 * 1024 * 1024))
    assert 1_300 < price(noise) == price(Image.new("RGB", (1024, 1024))) < 1_600


def test_base64_in_a_text_block_is_text(agent):
    text = base64.b64encode(random.Random(2).randbytes(300_000)).decode()
    assert tokens(agent, CHAT, said(text), model="gpt-4o") > 200_000


@pytest.mark.parametrize(
    "phrase", ["今天天气很好我们去公园", "きょうはテンキがいい", "오늘은날씨가좋습니다"]
)
def test_the_fallback_knows_cjk(new_agent, phrase):
    agent = new_agent(policy="fallback")
    assert 6_000 <= tokens(agent, CHAT, said((phrase * 1_000)[:10_000])) <= 15_000
    english = "the quick brown fox " * 500
    assert tokens(agent, CHAT, said(english + phrase[0])) - tokens(agent, CHAT, said(english)) <= 2


@pytest.mark.parametrize("policy", ["default", "rind", "dsh"])
def test_odd_content_is_priced(new_agent, policy):
    agent = new_agent(policy=policy, model="gpt-4o")
    plain = tokens(agent, CHAT, said("hello"))
    for odd in ("<|endoftext|>", " \ud83d", "\0\0\0\0"):
        assert tokens(agent, CHAT, said("hello" + odd * 4)) > plain
    assert tokens(agent, CHAT, b"\xef\xbb\xbf" + json.dumps(said("hello")).encode()) == plain
    assert 0 < tokens(agent, CHAT, said(None)) < plain
    unknown = agent.decide((CHAT, said([{"type": "hologram", "words": "many " * 500}])))
    assert unknown.measurement.tokens > 400
    assert "UNKNOWN_BLOCK" in codes(unknown)


def test_no_network_and_no_tokenizer_cache(tmp_path):
    attempts = tmp_path / "attempts"
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "def refuse(event, arguments):\n"
        "    host = arguments[0] if event == 'socket.getaddrinfo' else None\n"
        "    if event == 'socket.connect' or host not in (None, '127.0.0.1'):\n"
        f"        open({str(attempts)!r}, 'a').write(event)\n"
        "        raise OSError('no network')\n"
        "sys.addaudithook(refuse)\n"
    )
    environment = {
        "PYTHONPATH": str(tmp_path),
        "TIKTOKEN_CACHE_DIR": str(tmp_path / "empty"),
        "CTXBUDGET_TOKENIZER": "tiktoken",
    }
    with Replica(env=environment) as replica:
        for model in ("gpt-4", "gpt-4o"):
            assert tokens(Agent(replica), CHAT, said("Hello, world!"), model=model) == 11
    assert not attempts.exists()


@pytest.mark.parametrize("actual", FORMATS)
def test_a_body_in_another_format_is_priced_right_or_refused(agent, actual):
    body = make_body(actual, seed=3)
    right = tokens(agent, actual, body)
    for claimed in set(FORMATS) - {actual}:
        try:
            assert tokens(agent, claimed, body) == pytest.approx(right, rel=0.2)
        except grpc.RpcError as error:
            assert error.code() == INVALID
            assert actual.name in error.details()


def test_a_response_is_not_a_request(agent):
    body = {"choices": [{"message": {"role": "assistant", "content": "Hi"}}], "usage": {}}
    assert "is a response" in refusal(INVALID, agent.decide, (CHAT, body))


@pytest.mark.parametrize("policy", ["default", "rind", "dsh"])
@pytest.mark.parametrize("format", FORMATS)
def test_an_appended_prompt_gets_the_answer_of_the_whole(new_agent, format, policy):
    rng, actions = random.Random(f"{format}{policy}"), set()
    for seed in range(8):
        agent = new_agent(policy=policy, context_window=(400, 3_000, 50_000)[seed % 3])
        body = make_body(format, seed, steps=14, open_call=seed % 2)
        start, rest = split_body(format, body, rng.randint(2, 12))
        first = agent.decide((format, start))
        agent.record(first, first.measurement.tokens + 40)
        appended, whole = agent.decide((format, rest), first.ticket), agent.decide((format, body))
        for name in ("measurement", "budget", "action", "cause", "max_output_tokens"):
            assert getattr(appended, name) == getattr(whole, name), (seed, name)
        assert not appended.HasField("plan")
        actions.add(whole.action)
    assert {pb.ACTION_CONTINUE, pb.ACTION_COMPACT} <= actions


@pytest.mark.parametrize("change", [{"generation": 1}, {"model": "gpt-4o"}, {"policy": "dsh"}])
def test_a_ticket_that_cannot_be_extended(agent, change):
    ticket = agent.decide(1_000).ticket
    details = refusal(grpc.StatusCode.FAILED_PRECONDITION, agent.decide, 100, ticket, **change)
    assert "resend the whole prompt" in details


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"prompt": None}, "prompt: missing"),
        ({"prompt": as_prompt((CHAT, '{"messages": ['))}, "prompt.provider_request.body"),
        ({"prompt": as_prompt((0, "{}"))}, "prompt.provider_request.format"),
        ({"prompt": as_prompt([pb.Message(tokens=5)])}, "messages[0].role"),
        ({"prompt": as_prompt(5, after=b"nonsense")}, "prompt.after_ticket: garbled"),
        ({"policy": "loose"}, "policy: unknown policy 'loose'"),
        ({"model": ""}, "model: missing"),
        ({"context_window": 0}, "context_window"),
        ({"labels": {"team": "x" * 65}}, "labels"),
    ],
)
def test_a_bad_request_names_its_field_and_changes_nothing(agent, fields, named):
    request = {"session_id": agent.session_id, "model": "m", "prompt": as_prompt(100), **fields}
    assert named in refusal(INVALID, agent.call, "Decide", **request)
    for _ in range(2):
        refusal(grpc.StatusCode.NOT_FOUND, agent.inspect)


def test_a_bad_report_names_its_field_and_changes_nothing(agent, new_agent):
    agent.anchor(1_100, at=1_000)
    decided = agent.decide(1_000)
    garbled = pb.DecideResponse(ticket=decided.ticket[:-9] + b"x" + decided.ticket[-8:])
    assert "ticket: garbled" in refusal(INVALID, agent.record, garbled, 1_200)
    assert "ticket: missing" in refusal(INVALID, agent.record, pb.DecideResponse(), 1_200)
    assert "another session" in refusal(INVALID, new_agent().record, decided, 1_200)
    assert "usage: missing" in refusal(INVALID, agent.record, decided)
    assert "provider_response.body" in refusal(INVALID, agent.record_response, decided, CHAT, "{")
    assert agent.decide(1_000).measurement.tokens == 1_100


def test_estimate_changes_nothing(agent):
    assert agent.estimate(1_000).measurement.tokens == 1_000
    for _ in range(2):
        refusal(grpc.StatusCode.NOT_FOUND, agent.inspect)
