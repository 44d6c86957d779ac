"""Which texts the user typed, and which a harness put in the user's role.

Harnesses wrap what they add in tags, and people seldom do. So a text with a word outside any tag
is the user's. One that is wholly inside tags is the user's too, as some harnesses wrap the request
itself, unless its tag shows that it is the harness's. A tag shows that in one of three ways:

1. It comes while the assistant is at work, after a tool's result.
2. It comes in the same turn as a text that the user plainly typed.
3. It makes up turn after turn, and the conversation did not open with it. That is the output of
   tools, in an agent that has no tool calls. Such output can hold tags of its own, and so seem to
   have words outside any. It is therefore known by its two ends alone.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ctxbudget.core.fitting.refs import Source
from ctxbudget.recall.frames import MOST_JOINED, last_element, leading_elements, tag_number
from ctxbudget.recall.history import Place, TextHistory
from ctxbudget.recall.tools import Purpose

_TURN_AFTER_TURN = 3
_LONGEST_CONFIRMATION = 120
_OUR_TAG = tag_number("recalled")


class Turn(NamedTuple):
    """The texts in the user's role between two messages of the assistant's."""

    texts: list[tuple[Place, int]]  # each with its frame
    mid_work: bool


@dataclass
class Typed:
    places: list[Place] = field(default_factory=list)
    # The message that began the latest request. What was typed before it has had its answer.
    request_from: int = 0
    # For a call that loads a skill, the text in which the harness then gave the skill.
    skill_texts: dict[Place, Place] = field(default_factory=dict)
    harness_tags: set[int] = field(default_factory=lambda: {_OUR_TAG})
    output_tags: set[int] = field(default_factory=set)  # those of them that hold tools' output

    def stretch_of(self, text: str) -> tuple[int, int]:
        """The part of a typed text between the elements that a harness has joined to its ends."""
        start = 0
        for element in leading_elements(text):
            if element.tag not in self.harness_tags:
                break
            start = element.end
        words = text[start:].lstrip() if start else text
        start = len(text) - len(words)
        for _ in range(MOST_JOINED):
            last = last_element(words)
            if last is None or last.tag not in self.harness_tags:
                break
            words = words[: last.start].rstrip()
        return (start, start + len(words)) if words else (0, len(text))

    def words_in(self, text: str) -> str:
        return text[slice(*self.stretch_of(text))]


def find_typed(history: TextHistory, *, output_as_user: bool = False) -> Typed:
    """With `output_as_user` the caller has said that, after the first turn, tools speak as user."""
    typed = Typed()
    turns = _turns(history, typed)
    opening = {frame for turn in turns[:1] for _, frame in turn.texts}
    filled: Counter[int] = Counter()
    for turn in turns:
        frames = {frame for _, frame in turn.texts}
        if turn.mid_work or 0 in frames:
            typed.harness_tags |= frames - {0}
        else:
            filled.update(frames - opening)
    typed.output_tags = {tag for tag, count in filled.items() if count >= _TURN_AFTER_TURN}
    typed.harness_tags |= typed.output_tags
    if len(opening) == 1:
        typed.harness_tags -= opening  # nothing else can have held the request

    for turn in turns[:1] if output_as_user else turns:
        places = [place for place, frame in turn.texts if frame not in typed.harness_tags]
        if typed.output_tags:
            places = [p for p in places if history.outline(p).outer_tag not in typed.output_tags]
        # A conversation opens with a request, whatever its tags do later.
        if not places and turn is turns[0]:
            places = [place for place, _ in turn.texts]
        typed.places += places
        if places and not turn.mid_work:
            typed.request_from = places[0].message
    return typed


def _turns(history: TextHistory, typed: Typed) -> list[Turn]:
    turns: list[Turn] = []
    turn: Turn | None = None
    mid_work = False
    skill_call: Place | None = None
    for message, skim in enumerate(history.skims):
        for part, outline in enumerate(skim.outlines):
            source = outline.source
            if source is Source.USER and outline.ends:
                place = Place(message, part)
                if skill_call and mid_work and not outline.frame:
                    call, skill_call = skill_call, None
                    if _gives_skill(history, call, place):
                        typed.skill_texts[call] = place
                        continue
                if turn is None:
                    turns.append(turn := Turn([], mid_work))
                turn.texts.append((place, outline.frame))
            elif source is Source.ASSISTANT:
                turn, mid_work, skill_call = None, False, None
            elif source is Source.CALL:
                turn = None
                if outline.purpose is Purpose.SKILL:
                    skill_call = Place(message, part)
                elif mid_work:
                    skill_call = None
                mid_work = False
            elif source is Source.RESULT and outline.call_id:
                mid_work = True
    return turns


def _gives_skill(history: TextHistory, call: Place, text: Place) -> bool:
    """Some harnesses only confirm the call in its result, and give the skill as the user."""
    call_id = history.outline(call).call_id
    results = (
        outline.length
        for skim in history.skims[call.message : text.message + 1]
        for outline in skim.outlines
        if outline.source is Source.RESULT and outline.call_id == call_id
    )
    confirmation = sum(results)
    return confirmation <= _LONGEST_CONFIRMATION < history.outline(text).length
