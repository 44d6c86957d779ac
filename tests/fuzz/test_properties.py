"""Seeded: any ticket or request gets an answer or a status that blames it, never INTERNAL."""

import os
import random

import msgspec
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from grpc import StatusCode

from ctxbudget.core.stored.ticket import Ticket
from ctxbudget.core.views.view import View
from ctxbudget.v1 import budget_pb2 as pb
from tests.fuzz import targets
from tests.fuzz.targets import METHODS, MODELS, POLICIES, TARGETS, service, sound_ticket
from tests.server import heavy
from tests.support.agent import as_prompt

COUNTS = [0, 1, 2, 3, 9, 100, 5000, 200_000, 2**31, 2**32 - 2, 2**32 - 1]
FLOATS = [0.0, 0.2, 2.0, 1e-320, -1.0, 1e9, 1e308, float("inf"), float("nan")]
TEXTS = ["", " ", "s", "\0", "{a}:b", "語" * 90, "x" * 512, "[]", '[{"parameters":1}]', "{}"]
FORGED = [*COUNTS, *FLOATS, *TEXTS, -1, 2**56, 2**63 - 1, 2**64 - 1, None, True, b"", [], {}]


def forge(rng, fields):
    """Changes one value, mostly for another of its type, so that decoding lets it through."""
    place = rng.choice(list(fields) if isinstance(fields, dict) else range(len(fields)))
    value = fields[place]
    if isinstance(value, dict | list) and value and rng.random() < 0.8:
        forge(rng, value)
    elif isinstance(value, bool):
        fields[place] = not value
    else:
        alike = [each for each in FORGED if type(each) is type(value)]
        fields[place] = rng.choice(alike if alike and rng.random() < 0.9 else FORGED)


def test_a_forged_ticket_with_a_right_checksum():
    rng, seen = random.Random(1), set()
    place = Ticket.__struct_fields__.index("pricing_state")
    for _ in range(500):
        fields = msgspec.msgpack.decode(sound_ticket()[1:-4])
        state = msgspec.msgpack.decode(fields.pop(place))
        state[3] = {rng.randrange(4): [1, 9, 0, 0]}
        for _ in range(rng.randint(1, 4)):
            forge(rng, rng.choice([fields, fields, state]))
        fields.insert(place, msgspec.msgpack.encode(state))
        seen |= targets.ticket(b"\1" + msgspec.msgpack.encode(fields))
    assert seen == {StatusCode.OK, StatusCode.INVALID_ARGUMENT, StatusCode.FAILED_PRECONDITION}


def test_a_forged_continuation_under_the_right_lock():
    rng, seen = random.Random(1), set()
    for _ in range(int(os.environ.get("FORGERIES", 100))):
        fields = msgspec.msgpack.decode(targets.sound_continuation())
        for _ in range(rng.randint(1, 3)):
            forge(rng, fields)
        seen.add(targets.continuation(msgspec.msgpack.encode(fields)))
    assert seen >= {StatusCode.OK, StatusCode.INVALID_ARGUMENT}


def test_a_forged_view_under_the_right_lock_is_used_or_ignored():
    rng = random.Random(1)
    for _ in range(int(os.environ.get("FORGERIES", 100))):
        fields = msgspec.msgpack.decode(targets.sound_view())
        for part in rng.choices([fields, fields[View.__struct_fields__.index("edits")]], k=2):
            forge(rng, part)
        data = bytes([rng.randrange(8), 0]) + msgspec.msgpack.encode(fields)
        assert targets.view(data) == StatusCode.OK


def test_a_ticket_damaged_or_cut_anywhere_is_invalid():
    sound = sound_ticket()
    for at in range(1, len(sound)):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            assert service().decide(9, damaged)[0] == StatusCode.INVALID_ARGUMENT
            assert service().record(damaged, usage={})[0] == StatusCode.INVALID_ARGUMENT


def test_a_ticket_of_a_later_format_is_stale():
    later = targets.with_checksum(b"\2" + sound_ticket()[1:-4])
    assert service().decide(9, later)[0] == StatusCode.FAILED_PRECONDITION


def scalar(rng, field, usual):
    if field.name in usual and rng.random() < 0.95:
        return rng.choice(usual[field.name])
    if field.type == Field.TYPE_ENUM:
        return rng.choice([-1, 0, 99] if rng.random() < 0.02 else field.enum_type.values[1:]) or 0
    choices = {
        Field.TYPE_UINT32: COUNTS,
        Field.TYPE_UINT64: [0, 0, 0, 1, 2**63, 2**64 - 1],
        Field.TYPE_BOOL: [False, True],
        Field.TYPE_DOUBLE: FLOATS,
        Field.TYPE_STRING: TEXTS,
        Field.TYPE_BYTES: [b"", b"\xff", b"{}", b"prompt is too long", b'{"messages":[]}'],
    }
    return rng.choice(choices[field.type])


def fill(rng, message, usual, depth=0):
    """Sets fields by the descriptor, so that a field added later is covered too."""
    chosen = {rng.choice(oneof.fields) for oneof in message.DESCRIPTOR.oneofs}
    for field in message.DESCRIPTOR.fields:
        oneof = field.containing_oneof
        if oneof and (field not in chosen or (len(oneof.fields) == 1 and rng.random() < 0.4)):
            continue
        if not field.message_type and hasattr(getattr(message, field.name), "append"):
            values = (scalar(rng, field, usual) for _ in range(rng.randrange(3)))
            getattr(message, field.name).extend(getattr(each, "number", each) for each in values)
        elif not field.message_type:
            value = scalar(rng, field, usual)
            setattr(message, field.name, getattr(value, "number", value))
        elif field.message_type.GetOptions().map_entry:
            if rng.random() < 0.1:
                getattr(message, field.name)[rng.choice(TEXTS)] = rng.choice(TEXTS)
        elif hasattr(child := getattr(message, field.name), "add"):
            for _ in range(rng.randint(0, max(0, 6 - depth))):
                fill(rng, child.add(), usual, depth + 2)
        else:
            child.SetInParent()
            fill(rng, child, usual, depth + 1)


@pytest.mark.parametrize("seed", range(3))
def test_sessions_of_requests_with_extreme_values(seed):
    rng, answered, tickets = random.Random(seed), set(), [b""]
    usual = {
        "session_id": [f"extreme-{seed}"],
        "model": [MODELS[seed]],
        "policy": POLICIES,
        "tenant": [""],
        "group_by": ["model", "session", "day"],
        "since": ["", "0001-01-01"],
        "until": ["", "0001-01-01", "9999-12-31"],
        "tools_json": ["", '[{"name":"a","parameters":{}}]'],
        "seconds": [0, 1, 1e308],
    }
    for _ in range(2000):
        method = rng.choice([*METHODS, *["Decide", "RecordUsage"] * 8])
        request = getattr(pb, f"{method}Request")()
        fill(rng, request, usual | {"ticket": tickets[-3:], "after_ticket": [b"", tickets[-1]]})
        if method == "Fit" and rng.random() < 0.9:  # a first round, as no continuation is sound
            request.ClearField("continuation")
            request.ClearField("summary")
            request.ClearField("summary_answers")
            request.prompt.CopyFrom(as_prompt(heavy.short_messages(rng.choice([0, 1, 30]))))
        status, reply = service().call(method, request)
        if status == StatusCode.OK:
            answered.add(method)
            if ticket := getattr(reply, "ticket", b"") or getattr(reply, "next_ticket", b""):
                tickets.append(ticket)
    assert answered == set(METHODS)


@pytest.mark.parametrize("name", TARGETS)
def test_the_fuzzers_seeds_with_a_byte_changed(name):
    target, seeds = TARGETS[name]
    rng, inputs = random.Random(name), list(seeds())
    for _ in range(40 if target in (targets.fit, targets.summary) else 200):
        data = bytearray(rng.choice(inputs))
        data[rng.randrange(len(data))] = rng.randrange(256)
        target(bytes(data))
