"""A text as the terms by which it is found.

Text is split into runs at spaces and at most punctuation. A run is made of units: the words of a
path or an identifier, or the characters of a script that is written without spaces. Its terms are
the stems of its units and each pair of neighbours, so `billing/tax_rates.py` is found by "rate",
and best by itself.

A term is written as a hash, so that what is cached holds no words.
"""

import string
import unicodedata
from itertools import pairwise

import regex
import Stemmer
from xxhash import xxh32_intdigest

_WITHOUT_SPACES = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
)
_UNIT = regex.compile(
    rf"""
      [[{_WITHOUT_SPACES}]&&\p{{L}}]\p{{M}}*
    | \p{{Lu}}+(?!\p{{Ll}})                                # the HTTP of HTTPServer
    | \p{{Lu}}?[[\p{{L}}\p{{M}}]--[\p{{Lu}}{_WITHOUT_SPACES}]]+
    | \p{{N}}+
    """,
    regex.VERSION1 | regex.VERBOSE,
)
_BREAKS = "".join(set(string.punctuation) - set("_./-")).encode()
_TO_SPACES = bytes.maketrans(_BREAKS, b" " * len(_BREAKS))
_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{M}+")
# Snowball has a stemmer for each language, but a word shows only its script.
_STEMMERS = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi"}
# So the start of a long word is a term too. That joins most forms of a word in any language.
_START = 5
# A longer run of ASCII is encoded data, not a name.
_LONGEST_RUN = 200


class Terms:
    """It remembers the words that it has met, so make one for a job and then let it go."""

    def __init__(self) -> None:
        self._runs: dict[bytes, str] = {}
        self._units: dict[str, tuple[str, str]] = {}
        self._stemmers: dict[str, Stemmer.Stemmer] = {}

    def of(self, text: str) -> str:
        """Each term with a space after it. They are sorted, so that their order tells nothing."""
        runs, known = text.encode(errors="replace").translate(_TO_SPACES).split(), self._runs
        for run in set(runs).difference(known):
            known[run] = self._of_run(run.decode())
        return "".join(sorted(map(known.__getitem__, runs)))

    def _of_run(self, run: str) -> str:
        if run.isascii():
            run = run[:_LONGEST_RUN]
        else:
            run = _ACCENTS.sub("", unicodedata.normalize("NFKD", run))
            run = unicodedata.normalize("NFC", run)
        if run.isascii() and run.isalpha() and run.islower():
            return self._unit(run)[1]
        units = [self._unit(unit) for unit in _UNIT.findall(run)]
        terms = [own for _, own in units]
        # Joined with nothing, the pair in "JavaScript" is also the word "javascript".
        terms += [_hashed(first[0] + second[0]) for first, second in pairwise(units)]
        return "".join(sorted(terms))

    def _unit(self, unit: str) -> tuple[str, str]:
        """Its stem, and its terms."""
        if known := self._units.get(unit):
            return known
        word = unit.casefold()
        stem = self._stemmer(word[0]).stemWord(word) if len(word) > 2 else word
        terms = _hashed(stem)
        if len(word) > _START and word.isalpha():
            terms += _hashed(word[:_START] + "*")
        self._units[unit] = stem, terms
        return stem, terms

    def _stemmer(self, letter: str) -> "Stemmer.Stemmer":
        script = "" if letter.isascii() else unicodedata.name(letter, "").partition(" ")[0]
        language = _STEMMERS.get(script, "english")
        if language not in self._stemmers:
            self._stemmers[language] = Stemmer.Stemmer(language, 0)
        return self._stemmers[language]


def _hashed(term: str) -> str:
    """Thirty bits as two characters, each of which is a letter to SQLite and no space to Python."""
    number = xxh32_intdigest(term.encode())
    return f"{chr(0x4000 + (number >> 17))}{chr(0x4000 + (number & 0x7FFF))} "
