"""The latest state of each plan, and the text of each skill, where only cut history holds them."""

import re
from collections.abc import Callable, Iterator, Sequence

from ctxbudget.core.fitting.kept import Record
from ctxbudget.core.fitting.refs import Source
from ctxbudget.core.fitting.shortening import fair_cap
from ctxbudget.recall.allowances import Counter, shortened_to, size_within
from ctxbudget.recall.history import Place, TextHistory
from ctxbudget.recall.parts import Part, arguments_of
from ctxbudget.recall.tools import Purpose
from ctxbudget.recall.typed import Typed

_FRAME_TOKENS = 25
_LONGEST_LABEL = 160
_SMALLEST_RECORD = 100
_NOT_IN_A_LABEL = re.compile(r"[^\w./:-]+")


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
    latest: dict[str, str | Place] = {label_of(each.label): each.text for each in earlier}
    for place, outline in history.outlines():
        if outline.purpose in (Purpose.PLAN, Purpose.SKILL):
            label = label_of(_label(history.part(place), outline.purpose))
            latest.pop(label, None)
            if is_cut(place.message):
                latest[label] = place

    records = []
    for label, state in list(latest.items())[::-1][: max(0, tokens) // _SMALLEST_RECORD][::-1]:
        if isinstance(state, Place):
            places = (each for each in _state_of(history, typed, state) if is_cut(each.message))
            state = "\n".join(history.part(place).text for place in places)
        records.append(Record(label, state))
    tokens -= _FRAME_TOKENS * len(records)
    sizes = [size_within(record.text, tokens, count) or tokens for record in records]
    cap = fair_cap(sizes, tokens)
    records = [Record(label, shortened_to(text, cap, count)) for label, text in records]
    return [record for record in records if record.text]


def _label(call: Part, purpose: Purpose) -> str:
    if purpose is Purpose.PLAN:
        return f"latest call of {call.tool}"
    arguments = arguments_of(call)
    values = arguments.values() if isinstance(arguments, dict) else [call.text]
    named = " ".join(value for value in values if isinstance(value, str))
    return f"skill from {call.tool} {named}"


def _state_of(history: TextHistory, typed: Typed, call: Place) -> list[Place]:
    if call in typed.skill_texts:
        return [typed.skill_texts[call]]
    if history.outline(call).purpose is Purpose.SKILL:
        return list(_results(history, call))
    if _holds_list(history.part(call)):
        return [call]
    # A tool that reads the plan, or changes one item of it, gives its state in the result.
    return [call, *_results(history, call)]


def _holds_list(call: Part) -> bool:
    arguments = arguments_of(call)
    values = arguments.values() if isinstance(arguments, dict) else ()
    return any(isinstance(value, list) or "\n" in str(value) for value in values)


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
