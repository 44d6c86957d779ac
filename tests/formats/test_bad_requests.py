import copy
import itertools
import random

import pytest

from ctxbudget.core.conversation import Format, Message, Role
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.formats import open_request
from ctxbudget.jsontext.limits import MAX_JSON_DEPTH, MAX_MESSAGES
from ctxbudget.pricing import ESTIMATOR_KINDS
from tests.pricing.prices import price, price_conversation
from tests.support.bodies import PROVIDER_FORMATS, encode, make_body

CHAT, RESPONSES, ANTHROPIC, GEMINI, BEDROCK = PROVIDER_FORMATS
ODD_VALUES = [None, True, -1, 1e308, 10**30, "", "secret", "\ud800", [], [[]], [None], {}, {"a": 1}]
ODD_KEYS = [
    *("type", "role", "content", "text", "source", "image", "document", "inlineData", "json"),
    *("tools", "tool_choice", "thinking", "reasoning", "config", "response_format", "citations"),
    *("output", "parts", "$ref", "enum", "anyOf", "items", "required", "default", "outputConfig"),
]
ODD_TYPES = [
    "image",
    "image_url",
    "file",
    "input_audio",
    "thinking",
    "namespace",
    "custom",
    "array",
]


def refusal(format, body):
    with pytest.raises(InvalidInputError) as caught:
        price(format, body)
    assert caught.value.field == "prompt.provider_request.body"
    return caught.value.cause


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "is not JSON"),
        (b'{"messages": [', "is not JSON"),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}', "not UTF-8"),
        (b"[]", "must be a JSON object"),
        (b"{}", "messages is missing"),
        ({"messages": "secret"}, "messages must be an array"),
        ({"messages": [{"role": "secret"}]}, "messages[0].role must be one of"),
        (
            {"messages": [{"role": "user", "content": ["a", {"type": "text", "text": 1}]}]},
            "messages[0].content[1].text must be a string",
        ),
        ({"messages": [], "tools": [{"function": 1}]}, "tools[0].function must be an object"),
        ({"messages": [], "max_tokens": "secret"}, "max_tokens must be a number"),
        ({"messages": [], "model": 4}, "model must be a string"),
    ],
)
def test_a_refusal_names_the_path_and_not_the_value(body, cause):
    found = refusal(CHAT, body)
    assert cause in found
    assert "secret" not in found


@pytest.mark.parametrize(("actual", "claimed"), list(itertools.permutations(PROVIDER_FORMATS, 2)))
def test_a_body_in_another_format_is_refused_and_recognised(actual, claimed):
    assert f"looks like {actual.name}" in refusal(claimed, make_body(actual))


def test_foreign_blocks_give_a_format_away_without_its_top_level_keys():
    messages = make_body(ANTHROPIC)["messages"]
    assert "looks like ANTHROPIC_MESSAGES" in refusal(CHAT, {"messages": messages})


@pytest.mark.parametrize("format", PROVIDER_FORMATS)
@pytest.mark.parametrize("key", ["choices", "output", "stop_reason", "candidates"])
def test_a_response_is_called_one(format, key):
    assert "is a response" in refusal(format, {"model": "m", key: []})


def test_an_unset_format_and_bad_neutral_tools_name_their_fields():
    with pytest.raises(InvalidInputError, match=r"provider_request\.format"):
        open_request(Format.NEUTRAL, b"{}")
    for tools in ("[", "{}"):
        with pytest.raises(InvalidInputError, match=r"conversation\.tools_json"):
            price_conversation(tools_json=tools)


def test_the_message_limit():
    assert open_request(CHAT, encode({"messages": [0] * MAX_MESSAGES})).message_count
    assert "100,000 messages" in refusal(CHAT, {"messages": [0] * (MAX_MESSAGES + 1)})
    with pytest.raises(InvalidInputError, match=r"conversation\.messages: .*100,000 messages"):
        price_conversation(*[Message(Role.USER, tokens=1)] * (MAX_MESSAGES + 1))


@pytest.mark.parametrize(
    ("template", "around"),
    [
        (b'{"messages": [{"role": "user", "content": [{"type": "x", "x": %b}]}]}', 5),
        (b'{"messages": [], "tools": [{"name": "a", "parameters": %b}]}', 3),
        (b'{"messages": [], "metadata": %b}', 1),
    ],
)
def test_the_depth_limit(template, around):
    def nested(depth):
        return template % (b"[" * (depth - around) + b"]" * (depth - around))

    for model in ("gpt-4o", "gemini-2.5-pro"):
        price(CHAT, nested(MAX_JSON_DEPTH), model)
    for depth in (MAX_JSON_DEPTH + 1, 900, 200_000):
        assert "depth limit of 128" in refusal(CHAT, nested(depth))


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


def mutate(rng, body):
    nodes = list(containers(body))
    node = rng.choice([*nodes, body, body])
    value = copy.deepcopy(rng.choice(rng.choice([ODD_VALUES, ODD_TYPES, nodes])))
    if isinstance(node, dict):
        node[rng.choice(rng.choice([ODD_KEYS, [*node, "type"]]))] = value
    else:
        node.insert(0, value)


@pytest.mark.parametrize("format", PROVIDER_FORMATS)
def test_any_mutation_is_priced_or_refused(format):
    rng = random.Random(format.value)
    outcomes = set()
    for seed in range(500):
        body = make_body(format, seed, steps=2, size=20)
        for _ in range(rng.randint(1, 4)):
            mutate(rng, body)
        data = bytearray(encode(body))
        if seed % 5 == 0:
            data[rng.randrange(len(data))] = rng.randrange(256)
        model = rng.choice(["gpt-4o", "claude-sonnet-4-5", "gemini-3-pro"])
        try:
            priced = price(format, bytes(data), model, rng.choice(ESTIMATOR_KINDS))
        except InvalidInputError as error:
            assert "secret" not in str(error)
            outcomes.add("refused")
        else:
            assert min(priced.totals.breakdown) >= 0
            assert all(entry.tokens >= 0 for entry in priced.entries())
            outcomes.add("priced")
    assert outcomes == {"priced", "refused"}
