"""Shortens a text to its head and tail, around a note with a ref from which to read on.

JSON stays JSON: an object keeps its keys, and only its long values give way. Other text is cut
between lines where it has them, and the note says which line comes next.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Raw

from ctxbudget.core.fitting.refs import digest_of, write_ref

# Fewer characters than this tell a model nothing, and would be outweighed by the note.
SHORTEST_TEXT = 200
# About what a note takes. A text that is over its limit by less than this is left whole.
_NOTE_LENGTH = 130
_JSON_NOTE_LENGTH = 64
# Each level scans its part of the text again, so deeper values are left out whole.
_DEEPEST = 12

_split = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode


def fair_cap(sizes: Sequence[int], total: int) -> int:
    """The largest cap under which the sizes add up to `total`. Small ones thus stay whole."""
    for index, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - index) > total:
            return max(0, total // (len(sizes) - index))
        total -= size
    return max(sizes, default=0)


def blanked(text: str) -> str:
    note = f"[This result was removed to fit the context window; ref {write_ref(digest_of(text))}]"
    return min(text, note, key=len)


def shortened(text: str, longest: int, stretch: tuple[int, int] | None = None) -> str:
    """About `longest` of the text's characters, or of a stretch of it, and notes of the rest."""
    whole, start = text, stretch[0] if stretch else 0
    text = whole[slice(*stretch)] if stretch else whole
    longest = max(longest, SHORTEST_TEXT)
    if len(text) <= longest + _NOTE_LENGTH:
        return text
    if value := _leading_json(text):
        at = whole.index(value[0], start)
        # What a harness adds after a result stays after it.
        rest = shortened(whole, longest // 4, (at + len(value), start + len(text))).rstrip()
        shortener = _JsonShortener(whole, partial(write_ref, digest_of(whole)))
        return shortener.shorten(value, at, max(SHORTEST_TEXT, longest - len(rest)), 0) + rest

    head_end, tail_start = longest - longest // 2, len(text) - longest // 2
    # Whole lines are worth losing a little of each end for.
    head_end = text.rfind("\n", head_end * 3 // 4, head_end) + 1 or head_end
    tail_start = text.find("\n", tail_start, tail_start + longest // 8) + 1 or tail_start
    line, lines = text.count("\n", 0, head_end) + 1, text.count("\n", 0, len(text) - 1) + 1
    where = f", from line {line:,} of {lines:,}" if lines > 1 else ""
    note = (
        f"[... {tail_start - head_end:,} characters were left out here to fit the context window"
        f"{where}; ref {write_ref(digest_of(whole), start + head_end)} ...]"
    )
    head = text[:head_end].removesuffix("\n")
    return f"{head}\n{note}\n{text[tail_start:]}"


def _leading_json(text: str) -> str:
    """The object or array that makes up a text, or most of it from its start. Otherwise empty."""
    value = text.lstrip("\ufeff").strip()
    if _is_json(value):
        return value
    with suppress(ValueError, RecursionError):
        value = value[: json.JSONDecoder().raw_decode(value)[1]]
        if 3 * len(value) > 2 * len(text) and _is_json(value):
            return value
    return ""


def _is_json(text: str) -> bool:
    try:
        _split(text)
    except (ValueError, RecursionError):
        return False
    return True


def _whole_ones(sizes: list[int], longest: int) -> int:
    """How many of the first values fit whole beside a note and the last. One at least."""
    room, first = longest - _JSON_NOTE_LENGTH - sum(sizes[-1:]), 0
    while first < len(sizes) - 1 and (room := room - sizes[first] - 1) >= 0:
        first += 1
    return max(first, 1)


class _JsonShortener:
    """Works on the text of values, so that numbers and all that stays keep their spelling."""

    def __init__(self, text: str, ref_at: Callable[[int], str]) -> None:
        self._text, self._ref_at = text, ref_at

    def shorten(self, value: str, at: int, longest: int, depth: int) -> str:
        """`value` stands at the offset `at` of the whole text."""
        if len(value) <= max(longest, _JSON_NOTE_LENGTH):
            return value
        if value[0] == '"':
            return self._string(value, at, longest, depth)
        if value[0] not in "{[" or depth == _DEEPEST:
            return f'"{self._note(len(value), "characters", at)}"'
        children = _split(value)
        if isinstance(children, dict):
            keys = [json.dumps(key, ensure_ascii=False) + ":" for key in children]
            return "{" + self._members(keys, list(children.values()), at, longest, depth) + "}"
        return "[" + self._items(children, at, longest, depth) + "]"

    def _string(self, value: str, at: int, longest: int, depth: int) -> str:
        text: str = json.loads(value)

        def as_written(offset: int) -> int:
            """Where the writer escaped more than it had to, a ref to this repeats a little."""
            return at + len(json.dumps(text[:offset], ensure_ascii=False)) - 1

        # Escapes make a string longer as it is written than as it is read.
        if depth < _DEEPEST and longest >= SHORTEST_TEXT and _is_json(inner := text.strip()):
            shortener = _JsonShortener(text, lambda offset: self._ref_at(as_written(offset)))
            room = longest * len(text) // len(value)
            kept = shortener.shorten(inner, text.index(inner[0]), room, depth + 1)
        else:
            each = max(0, longest - _JSON_NOTE_LENGTH) * len(text) // len(value) // 2
            note = self._note(len(text) - 2 * each, "characters", as_written(each))
            kept = text[:each] + note + text[len(text) - each :]
        return json.dumps(kept, ensure_ascii=value.isascii())

    def _items(self, items: list[Raw], at: int, longest: int, depth: int) -> str:
        """The first items and the last. Few whole ones say more than many that are cut."""
        first = _whole_ones([len(item) for item in items], longest)
        return self._keep(None, items, first, at, longest, depth)

    def _members(
        self, keys: list[str], values: list[Raw], at: int, longest: int, depth: int
    ) -> str:
        """Every key, unless there are so many that they would not fit with a note for each."""
        # Keys are worth going over the limit for, but not so far that nothing is gained.
        room, first = longest * 5 // 4, 0
        for key, value in zip(keys[:-1], values, strict=False):
            room -= len(key) + min(len(value), _JSON_NOTE_LENGTH) + 1
            if room < 0:
                break
            first += 1
        if 2 * first < len(keys):  # it is a table, whose rows are of no use without their values
            sizes = [len(key) + len(value) for key, value in zip(keys, values, strict=True)]
            first = _whole_ones(sizes, longest)
        return self._keep(keys, values, first, at, longest, depth)

    def _keep(
        self,
        keys: list[str] | None,
        values: list[Raw],
        first: int,
        at: int,
        longest: int,
        depth: int,
    ) -> str:
        """Writes so many of the first values, a note for those that follow, and the last one."""
        if not values:
            return ""
        last = len(values) - 1
        kept = {index: bytes(values[index]).decode() for index in (*range(min(first, last)), last)}
        labels = {index: keys[index] if keys else "" for index in kept}
        left_out = len(values) - len(kept)
        frame = sum(len(label) + 1 for label in labels.values())
        frame += _JSON_NOTE_LENGTH if left_out else 0
        cap = fair_cap([len(value) for value in kept.values()], longest - frame)

        written = []
        for index, value in kept.items():
            if index == last and left_out:
                note = self._note(left_out, "keys" if keys else "items", at)
                written.append(f'"...":"{note}"' if keys else f'"{note}"')
            at = self._text.find(value, at)
            written.append(labels[index] + self.shorten(value, at, cap, depth + 1))
            at += len(value)
        return ",".join(written)

    def _note(self, count: int, what: str, at: int) -> str:
        return f"[... {count:,} {what} left out; ref {self._ref_at(at)} ...]"
