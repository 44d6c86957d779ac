"""The state of each plan, the text of each skill, and notices, where only cut history has them."""

import json
import re
from collections.abc import Callable, Iterator, Sequence

from ctxbudget.core.fitting.kept import Record
from ctxbudget.core.fitting.refs import Source
from ctxbudget.core.fitting.shortening import fair_cap
from ctxbudget.recall.allowances import Counter, shortened_to, size_within
from ctxbudget.recall.history import Place, TextHistory
from ctxbudget.recall.notices import find_notices
from ctxbudget.recall.parts import Part, arguments_of
from ctxbudget.recall.tools import Purpose, gives_whole_plan, without_done_items
from ctxbudget.recall.typed import Typed

_FRAME_TOKENS = 25
_LONGEST_LABEL = 160
_SMALLEST_RECORD = 100
_NOT_IN_A_LABEL = re.compile(r"[^\w./:-]+")
_NOTICE = "notice"
# Of the calls that each change a part of a plan, the latest so many are kept.
_MOST_CHANGES = 100
# The result of such a call is kept if it is this short. It may give a new item's number.
_LONGEST_CONFIRMATION = 200


def label_of(name: str) -> str:
    """A name from the history, as it may stand inside one of our tags."""
    return _NOT_IN_A_LABEL.sub(" ", name[:_LONGEST_LABEL]).strip()


def choose_records(
    history: TextHistory,
    typed: Typed,
    is_cut: Callable[[int], bool],
    earlier: Sequence[Record],
    tokens: int,
    count: Counter,
) -> list[Record]:
    """It draws only on messages that are cut. `earlier` are from a note that is one of them."""
    most = max(0, tokens) // _SMALLEST_RECORD
    states = _states(history, [each for each in earlier if each.label != _NOTICE])
    records: list[Record] = []
    for label, (text, calls) in reversed(states.items()):
        if len(records) == most:
            break
        places = _state_of(history, typed, [call for call in calls if is_cut(call.message)])
        texts = [text, *(history.part(each).text for each in places if is_cut(each.message))]
        if text := "\n".join(filter(None, texts)):
            records.insert(0, Record(label, text))
    records, left = _within(records, tokens, count)

    most = left // _SMALLEST_RECORD
    chosen = [each for each in find_notices(history, typed) if is_cut(each.place.message)][:most]
    carried = [each.text for each in earlier if each.label == _NOTICE][: most - len(chosen)]
    said = (
        history.part(place).text[tagged.start : tagged.end].strip()
        for place, tagged, _ in sorted(chosen)
    )
    # Of equal ones the last stays, as it may undo another that came between them.
    latest = reversed(dict.fromkeys(reversed([*carried, *said])))
    return records + _within([Record(_NOTICE, text) for text in latest], left, count)[0]


def holders_of_records(history: TextHistory, typed: Typed) -> set[int]:
    """The messages from which plans and skills would be drawn."""
    places = (_state_of(history, typed, calls) for _, calls in _states(history, ()).values())
    return {place.message for own in places for place in own}


def _within(records: list[Record], tokens: int, count: Counter) -> tuple[list[Record], int]:
    """Long ones give way to short ones. It gives the tokens that are left too."""
    tokens -= _FRAME_TOKENS * len(records)
    sizes = [size_within(record.text, tokens, count) or tokens + 1 for record in records]
    cap = fair_cap(sizes, tokens)
    fitting = (
        Record(label, text if size <= cap else shortened_to(_open_items(text), cap, count))
        for (label, text), size in zip(records, sizes, strict=True)
    )
    left = tokens - sum(min(size, cap) for size in sizes)
    return [record for record in fitting if record.text], max(0, left)


def _open_items(text: str) -> str:
    """Where a list has no room, what is done goes first."""
    arguments = arguments_of(Part(Source.CALL, text))
    remaining = without_done_items(arguments)
    return text if remaining == arguments else json.dumps(remaining, ensure_ascii=False)


def _states(history: TextHistory, earlier: Sequence[Record]) -> dict[str, tuple[str, list[Place]]]:
    """By label, the latest last: the text of an earlier record, and the calls that came since."""
    states = {label_of(each.label): (each.text, list[Place]()) for each in earlier}
    for place, outline in history.outlines():
        if outline.purpose in (Purpose.PLAN, Purpose.SKILL):
            call = history.part(place)
            label = label_of(_label(call, outline.purpose))
            text, calls = states.pop(label, ("", []))
            if outline.purpose is Purpose.SKILL or gives_whole_plan(call):
                text, calls = "", []
            calls.append(place)
            states[label] = text, calls
    return states


def _label(call: Part, purpose: Purpose) -> str:
    if purpose is Purpose.PLAN:
        return f"latest calls of {call.tool}"
    arguments = arguments_of(call)
    values = arguments.values() if isinstance(arguments, dict) else [call.text]
    # With its numbers, each page of a skill is a record of its own.
    named = " ".join(str(value) for value in values if isinstance(value, str | int))
    return f"skill from {call.tool} {named}"


def _state_of(history: TextHistory, typed: Typed, calls: list[Place]) -> Iterator[Place]:
    for call in (*calls[:1], *calls[1:][-_MOST_CHANGES:]):
        if call in typed.skill_texts:
            yield typed.skill_texts[call]
        elif history.outline(call).purpose is Purpose.SKILL:
            yield from _results(history, call)
        else:
            yield call
            if gives_whole_plan(history.part(call)):
                continue
            # A tool that reads the plan, or changes one item of it, may give all of it back.
            for result in _results(history, call):
                if call == calls[-1] or history.outline(result).length <= _LONGEST_CONFIRMATION:
                    yield result


def _results(history: TextHistory, call: Place) -> Iterator[Place]:
    answered = False
    for message in range(call.message + 1, len(history)):
        for index, part in enumerate(history.parts(message)):
            if part.source is Source.RESULT:
                answered = True
                if history.call_of(Place(message, index)) == call:
                    yield Place(message, index)
            elif answered and part.source in (Source.ASSISTANT, Source.CALL):
                return
