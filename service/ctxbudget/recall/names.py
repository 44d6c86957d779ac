"""An index of the paths and identifiers in cut history that the request no longer shows.

A name gains weight in each text that holds it, more where the model itself used it, and the weight
fades with every step. The heaviest names for their length fill the allowance.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from math import sqrt

from ctxbudget.core.fitting.notes import read_note
from ctxbudget.core.fitting.refs import Source
from ctxbudget.pricing.effort import checkpoint
from ctxbudget.recall.allowances import Counter, most_that_fit
from ctxbudget.recall.history import TextHistory
from ctxbudget.recall.parts import readable

SHORTEST_NAME, _LONGEST_NAME = 8, 160
_FADING = 0.97
_USED = 3
# In a text with more names than this, such as a listing, each one counts for less.
_FEW = 10
# Enough to fill any allowance many times over. Older names would have faded anyway.
_MOST_CHARACTERS = 1_500_000
_PIECE = 50_000
_RUN = re.compile(r"[\w./\\-]{8,}")
_TO_SPACES = {code: " " for code in range(128) if not _RUN.match(chr(code) * SHORTEST_NAME)}
_FILE = re.compile(r"[^\W\d]\w*+\.[a-z][a-z0-9]{0,4}$")
_WORD = re.compile(r"\w{8,}")
# A capital inside a word, or letters with digits.
_CODE = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[A-Za-z][0-9]|[0-9][A-Za-z]")
_TICKET = re.compile(r"[A-Za-z][A-Za-z0-9]*(?:-[A-Za-z0-9]+)*-[A-Za-z]*[0-9][A-Za-z0-9-]*")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# Names that hold punctuation at which other runs end. A piece of one would be a wrong name.
_PUNCTUATED = re.compile(
    r"""(?<![\w./\\+-])(
      [a-z][a-z0-9+]{1,15}://[\w.:@/%~+-]*[\w/]
    | arn:[\w:/.*-]*[\w*]
    | [A-Za-z]:\\[\w.\\-]*\w
    | [\w.+-]{1,64}+@[a-z][\w-]*+(?:\.[\w-]+)+
    | (?:[\w./-]{0,160}+(?<=/)[\[(]{1,2}[\w.-]{1,64}+[\])]{1,2}){1,8}+[\w./-]*+  # app/[id]/page
    )""",
    re.VERBOSE,
)
# That pattern is slow, so it is tried only on lines that have one of these.
_SIGNS = ("://", "arn:", ":\\", "@", "/[", "/(")
_LETTER = re.compile(r"[A-Za-z]")


class _Finder:
    """It remembers the runs that it has met, as a history repeats most of them."""

    def __init__(self) -> None:
        self.names_of = cache(_names_of)

    def names_in(self, text: str) -> dict[str, None]:
        """Each name once, in the order of the text."""
        runs: dict[str, None] = {}
        for start in range(0, len(text), _PIECE):
            checkpoint()
            # Pieces overlap, so that a name which one of them cuts is whole in the other.
            end = start + _PIECE + _LONGEST_NAME
            found = _runs(readable(text, start, end))
            runs.update(dict.fromkeys(found[1 if start else 0 : -1 if end < len(text) else None]))
        return dict.fromkeys(chain.from_iterable(map(self.names_of, runs)))

    def outermost(self, names: Sequence[str]) -> list[str]:
        """A path shows the identifiers in it too."""
        inside = {inner for name in names for inner in self.names_of(name) if inner != name}
        return [name for name in names if name not in inside]


def _runs(text: str) -> list[str]:
    runs, done = list[str](), 0
    for start, end in _lines_with_signs(text):
        for name in _PUNCTUATED.finditer(text, start, end):
            runs += (*_plain_runs(text[done : name.start()]), name[0])
            done = name.end()
    return runs + _plain_runs(text[done:])


def _lines_with_signs(text: str) -> list[tuple[int, int]]:
    lines = set()
    for sign in _SIGNS:
        end = 0
        while (at := text.find(sign, end)) >= 0:
            end = text.find("\n", at) + 1 or len(text)
            lines.add((text.rfind("\n", 0, at) + 1, end))
    return sorted(lines)


def _plain_runs(text: str) -> list[str]:
    if text.isascii():  # most are, and splitting is several times faster than searching
        return [run for run in text.translate(_TO_SPACES).split() if len(run) >= SHORTEST_NAME]
    return _RUN.findall(text)


def _names_of(run: str) -> list[str]:
    if len(run) > _LONGEST_NAME:
        return []
    run = run.rstrip(".-\\").lstrip("-")
    is_plain_word = run.isalpha() and run[1:].islower()
    if len(run) < SHORTEST_NAME or is_plain_word or not _LETTER.search(run):
        return []
    if run.isidentifier():  # as most are
        return [run] if _is_code(run) else []
    uuids = _UUID.findall(run) if "-" in run else []
    words = _WORD.findall(_UUID.sub(" ", run) if uuids else run)
    words = uuids + [word for word in words if _is_code(word)]
    is_path = "/" in run or "\\" in run or ("." in run and _FILE.search(run))
    # Of the punctuated names, only these two need have no slash.
    if is_path or "@" in run or run.startswith("arn:") or ("-" in run and _TICKET.fullmatch(run)):
        return [run, *words]
    return words


def _is_code(word: str) -> bool:
    return word.isascii() and ("_" in word or bool(_CODE.search(word)))


def choose_names(
    history: TextHistory,
    hidden: Sequence[int],
    shown: Iterable[str],
    tokens: int,
    count: Counter,
) -> list[str]:
    """`hidden` are the messages to draw on, and `shown` the texts that the request will hold."""
    if tokens <= 0:
        return []
    finder = _Finder()
    weights = _weigh(history, hidden, finder)
    for text in shown:
        for name in finder.names_in(text):
            weights.pop(name, None)

    ranked = sorted(weights, key=lambda name: -weights[name] / (len(name) + 4))
    fitting = most_that_fit(
        min(len(ranked), tokens), lambda n: " ".join(finder.outermost(ranked[:n])), tokens, count
    )
    return finder.outermost(ranked[:fitting])


def _weigh(history: TextHistory, hidden: Sequence[int], finder: _Finder) -> dict[str, float]:
    weights: dict[str, float] = defaultdict(float)
    weight, left = 1.0, _MOST_CHARACTERS
    for message in reversed(hidden):
        parts = history.parts(message)
        for part in parts:
            own = part.source in (Source.ASSISTANT, Source.CALL)
            # One huge result must leave room for the names of all before it.
            text = part.text[: _MOST_CHARACTERS // 5]
            if note := read_note(text):
                text = " ".join(note.kept.names)
            names = finder.names_in(text)
            each = weight * (_USED if own else 1) / sqrt(max(1, len(names) / _FEW))
            for name in names:
                weights[name] += each
            left -= len(text)
        if left <= 0:
            break
        if any(part.source in (Source.ASSISTANT, Source.CALL) for part in parts):
            weight *= _FADING
    return weights
