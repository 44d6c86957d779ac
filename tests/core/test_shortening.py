import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxbudget.core.fitting.refs import digest_of, read_ref
from ctxbudget.core.fitting.shortening import blanked, shortened

LOG = "".join(f"line {number}: all is well\n" for number in range(1, 5001))
PAGE = {
    "total": 900,
    "items": [{"id": number, "title": f"Invoice {number} " * 5} for number in range(900)],
    "next_page": "cursor-77",
}


def test_a_log_is_cut_between_lines_and_says_where_to_read_on():
    short = shortened(LOG, 1000)
    head, note, tail = re.split(r"\n(\[\.\.\. .* \.\.\.\])\n", short)
    assert LOG.startswith(head + "\n")
    assert LOG.endswith("\n" + tail)
    line, ref = head.count("\n") + 2, read_ref(note)
    assert f"from line {line} of 5,000" in note
    assert digest_of(LOG).startswith(ref.digest_start)
    assert LOG[ref.offset :].startswith(f"line {line}:")


@pytest.mark.parametrize("indent", [None, 2])
def test_json_keeps_its_keys_and_its_short_values(indent):
    text = json.dumps(PAGE, indent=indent)
    short = shortened(text, 2000)
    page = json.loads(short)
    *first, note, last = page["items"]
    assert len(short) < 2200
    assert (page["total"], page["next_page"]) == (900, "cursor-77")
    assert [*first, last] == [*PAGE["items"][: len(first)], PAGE["items"][-1]]
    assert f"{899 - len(first)} items" in note
    assert re.match(rf'[,\s]*{{\s*"id": {len(first)},', text[read_ref(note).offset :])


@pytest.mark.parametrize(("before", "after"), [("\ufeff", ""), ("", "\n\n<note>Hurry.</note>")])
def test_json_stays_json_beside_a_byte_order_mark_or_a_harnesss_note(before, after):
    short = shortened(before + json.dumps({"a": LOG, "next_page": 7, "b": LOG}) + after, 2000)
    assert short.endswith(after)
    assert json.loads(short.removesuffix(after))["next_page"] == 7


def test_json_inside_a_string_stays_json_and_its_ref_leads_on():
    text = json.dumps({"status": 200, "body": json.dumps(PAGE)})
    page = json.loads(json.loads(shortened(text, 2000))["body"])
    *first, note, _ = page["items"]
    assert page["next_page"] == "cursor-77"
    assert text[read_ref(note).offset :].startswith(f', {{\\"id\\": {len(first)},')


def test_the_rows_that_stay_of_a_large_table_keep_their_values():
    table = {f"key{number}": f"value {number} " * 12 for number in range(3_000)}
    short = json.loads(shortened(json.dumps(table), 4000))
    assert "keys left out" in short.pop("...")
    assert len(short) > 20 and short.items() <= table.items()


def test_numbers_in_json_keep_their_spelling():
    text = '{"price": 1.10, "id": 123456789012345678901234567890, "body": "%s"}' % ("word " * 900)
    assert shortened(text, 400).startswith('{"price":1.10,"id":123456789012345678901234567890,')


def test_an_object_of_countless_keys_keeps_the_first_and_the_last():
    text = json.dumps({f"key{number}": number for number in range(20_000)} | {"next_page": 2})
    short = shortened(text, 1000)
    assert len(short) < 1400
    assert {"key0": 0, "next_page": 2}.items() <= json.loads(short).items()


@pytest.mark.parametrize(
    "text", ["[" * 50_000, '{"a": NaN, "b": "%s"}' % ("x" * 5000), '["\ud800"]' * 2000]
)
def test_what_only_looks_like_json_is_shortened_as_text(text):
    assert len(shortened(text, 500)) < 650


VALUES = st.recursive(
    st.none() | st.integers() | st.builds(str.__mul__, st.text(max_size=8), st.integers(0, 200)),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(st.text(max_size=8), inner),
    max_leaves=40,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(st.sampled_from("abc"), VALUES), st.integers(200, 2000), st.booleans())
def test_any_json_stays_json_and_near_its_limit(value, longest, escaped):
    short = shortened(json.dumps(value, ensure_ascii=escaped), longest)
    assert json.loads(short).keys() == value.keys()
    assert len(short) <= longest * 2 + 200


def test_a_blanked_result_gives_a_ref_unless_it_is_shorter_than_the_note():
    assert digest_of(LOG).startswith(read_ref(blanked(LOG)).digest_start)
    assert blanked("ok") == "ok"
