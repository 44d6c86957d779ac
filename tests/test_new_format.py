"""A wire format is added from one module, as docs/contribute.md describes."""

import json
from enum import IntEnum

import pytest

from ctxbudget.core.conversation import Format, Message, Role, Text
from ctxbudget.core.stored.state import Source
from ctxbudget.core.usage import Report, TokenUsage
from ctxbudget.engine import Engine, ProviderRequest, ProviderResponse, Query
from ctxbudget.formats import WireFormat, interface, register
from ctxbudget.tenants import Tenant

TOY = IntEnum("Toy", {"TOY": 90}).TOY
LINES = ["How long is the Danube?", "About 2,850 kilometres.", "And the Rhine?"]


class ToyUsage:
    NAME = "Toy"
    USAGE_KEYS = frozenset({"heard"})

    def is_envelope(self, event):
        return "reply" in event

    def read(self, events):
        return Report(TokenUsage(events[-1]["usage"]["heard"]))


def read_line(line):
    return Message(Role.USER if line["who"] == "me" else Role.ASSISTANT, (Text(line["says"]),))


@pytest.fixture(autouse=True)
def toy_format():
    register(
        WireFormat(
            id=TOY, usage=ToyUsage(), messages_key="lines", read_message=read_line, settings={}
        )
    )
    yield
    del interface.REGISTERED[TOY]


def query(format, **body):
    prompt = ProviderRequest(format, json.dumps({"model": "gpt-4o", **body}).encode())
    return Query(session_id="s", prompt=prompt)


async def test_a_registered_format_is_detected_priced_and_anchored():
    lines = [{"who": ["me", "it"][index % 2], "says": text} for index, text in enumerate(LINES)]
    chat = [{"role": ["user", "assistant"][i % 2], "content": text} for i, text in enumerate(LINES)]
    async with Engine() as engine:
        expected = await engine.estimate(Tenant(), query(Format.OPENAI_CHAT, messages=chat))
        first = (await engine.decide(Tenant(), query(None, lines=lines))).assessment
        assert first.measurement.tokens == expected.assessment.measurement.tokens

        answer = ProviderResponse(TOY, b'{"reply": "1,230", "usage": {"heard": 41}}')
        await engine.record(Tenant(), "s", first.ticket, answer)
        second = (await engine.decide(Tenant(), query(TOY, lines=lines))).assessment
        assert (second.measurement.source, second.measurement.tokens) == (Source.ANCHORED, 41)
