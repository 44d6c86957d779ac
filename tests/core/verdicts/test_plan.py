import pytest
from msgspec.structs import replace

from ctxbudget.core.conversation import Role
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.verdicts.pins import Pins, Speech
from ctxbudget.core.verdicts.plan import Room, draw_plan, find_cuts
from ctxbudget.core.verdicts.shrinking import level, oldest_media

SYSTEM, USER, REPLY = (PricedMessage(r, 100) for r in (Role.SYSTEM, Role.USER, Role.ASSISTANT))


def call(*ids):
    return replace(REPLY, calls=ids)


def result(call_id):
    return PricedMessage(Role.TOOL, 100, results=[(call_id, 100)])


def unscaled(tokens):
    return tokens


@pytest.mark.parametrize(
    ("entries", "cuts", "last_resorts"),
    [
        ([USER], [], []),
        ([SYSTEM, USER, REPLY, USER], [2, 3], []),
        ([USER, call("a", "b"), result("b"), USER, result("a"), REPLY], [1, 5], []),
        ([USER, call("a"), result("a"), call("a"), result("a")], [1, 3], []),
        ([USER, REPLY, USER, call("open"), USER, USER], [1, 2, 3], []),
        ([USER, call("lost"), USER, REPLY, USER], [1], [3, 4]),
        ([USER, replace(REPLY, fragment=True), REPLY, USER], [1, 3], []),
        ([USER, replace(REPLY, tied_ahead=2), USER, REPLY, USER], [1, 4], []),
        ([USER, replace(SYSTEM, pinned=True), USER, REPLY], [1], [2, 3]),
    ],
    ids=[
        "something is kept",
        "system messages stay",
        "results out of order",
        "an id used twice",
        "a call that still waits",
        "an abandoned call",
        "one turn in fragments",
        "tied by id",
        "a tool's only declaration",
    ],
)
def test_where_a_history_may_be_cut(entries, cuts, last_resorts):
    found = find_cuts(entries, unscaled)
    assert [cut.keep_from for cut in found if not cut.last_resort] == cuts
    assert [cut.keep_from for cut in found if cut.last_resort] == last_resorts


@pytest.mark.parametrize(
    ("room", "chunk_starts"),
    [
        (Room(700), []),
        (Room(400), [1, 4]),
        (Room(300, carried_summary=100), [1, 4, 6]),
        (Room(700, summary_images=2), [1, 6]),
    ],
)
def test_chunks_end_at_valid_cuts(room, chunk_starts):
    entries = [SYSTEM, USER, *[call("a"), replace(result("a"), images=1)] * 3, REPLY]
    plan = draw_plan(entries, find_cuts(entries, unscaled)[-1], [], unscaled, room)
    assert (list(plan.chunk_starts), plan.summary_fits) == (chunk_starts, not chunk_starts)


@pytest.mark.parametrize(
    ("allowance", "pinned"),
    [
        (2_000, {0: None, 2: None, 3: None, 5: None, 7: None}),
        (550, {0: None, 5: None, 7: None}),
        (300, {0: 180, 5: None, 7: None}),
    ],
)
def test_the_first_and_latest_messages_are_pinned_first_and_then_the_short_ones(allowance, pinned):
    entries = [USER, REPLY, SYSTEM, USER, REPLY, USER, REPLY, USER, REPLY]
    pins = Pins(entries, Speech({0: 400, 3: 200, 5: 20, 7: 100}, between=500), unscaled, allowance)
    assert pins.before(8, allowance) == pinned


@pytest.mark.parametrize(
    ("excess", "sizes"),
    [
        (0, {}),
        (300, {1: 600}),
        (700, {0: 350, 1: 350}),
        (1_350, dict.fromkeys(range(3), 50)),
        (1_500, {}),
    ],
)
def test_the_largest_messages_are_shrunk_to_one_level(excess, sizes):
    assert level({0: 500, 1: 900, 2: 100}, excess) == sizes


@pytest.mark.parametrize(
    ("wanted", "drops"),
    [
        ({"images": 3}, [(0, 2), (3, 1)]),
        ({"size_bytes": 400}, [(0, 1)]),
        ({"size_bytes": 1_200}, [(0, 2), (2, 1)]),
    ],
)
def test_the_oldest_media_go_first(wanted, drops):
    pictures, document = replace(USER, images=2, media_bytes=1_000), replace(USER, media_bytes=500)
    assert oldest_media([pictures, REPLY, document, pictures], **wanted) == drops
