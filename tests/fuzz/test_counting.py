"""Seeded: the counts that are taken before parsing agree with the parsers."""

import codecs
import json
import random

import pytest
from google.protobuf.message import DecodeError

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.jsontext import density
from ctxbudget.jsontext.decoding import repair, without_surrogates
from ctxbudget.server import wire
from ctxbudget.v1 import budget_pb2 as pb
from tests.fuzz.targets import TARGETS


def random_json(rng, depth=0):
    """A value, and how many it holds with itself."""
    text = "".join(rng.choices('\\\\"",[{a', k=rng.randrange(9)))
    if depth and rng.random() < depth / 4:
        return text, 1
    values, counts = zip(
        *(random_json(rng, depth + 1) for _ in range(rng.randint(1, 4))), strict=True
    )
    named = {f"{index}{text}": value for index, value in enumerate(values)}
    return rng.choice([values, named]), 1 + sum(counts)


def test_json_values_are_counted_exactly_wherever_the_steps_fall(monkeypatch):
    rng = random.Random(0)
    for _ in range(500):
        value, count = random_json(rng)
        text = json.dumps(value).encode()
        monkeypatch.setattr(density, "_STEP", rng.choice([1, 2, 3, 7, 1000]))
        for limit in (count - 1, count):
            monkeypatch.setattr(density, "MAX_JSON_VALUES", limit)
            assert density.has_too_many_values(text) == (count > limit)


def read(data):
    wire.count_contents(pb.DecideRequest, data)
    return wire.parse(pb.DecideRequest, data)


def test_counting_protobuf_fields_refuses_just_what_the_parser_does():
    rng, sound, refused = random.Random(0), next(TARGETS["calls"][1]())[1:], 0
    for _ in range(2000):
        data = bytearray(sound)
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            expected = pb.DecideRequest.FromString(data)
        except DecodeError:
            refused += 1
            with pytest.raises(InvalidInputError):
                read(bytes(data))
        else:
            assert read(bytes(data)) == expected
    assert 0 < refused < 2000


def test_a_heap_of_labels_is_refused_before_it_is_parsed():
    labels = {str(number): "" for number in range(10_001)}
    with pytest.raises(InvalidInputError, match="labels: more than the limit of 10,000"):
        wire.count_contents(pb.DecideRequest, pb.DecideRequest(labels=labels).SerializeToString())


def test_mending_bytes_reads_as_the_standard_parser_does():
    rng = random.Random(0)
    pieces = ["\\ud83d", "\\uDE80", "\\\\", "ud83d", "\\u0041", "\\n", "é", "\\ud800", "\\udfff"]
    for _ in range(3_000):
        text = '["' + "".join(rng.choices(pieces, k=rng.randrange(7))) + '", 1]'
        mended = repair(rng.choice([b"", codecs.BOM_UTF8]) + text.encode())
        assert json.loads(mended) == [without_surrogates(json.loads(text)[0]), 1]
        assert mended.endswith(b", 1]")  # it was not parsed and written again
