"""One request's messages, read only where they are needed."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

from msgspec import Raw
from xxhash import xxh3_128_digest

from ctxbudget.core.conversation import Message
from ctxbudget.core.fitting.refs import Quote, Source, digest_of
from ctxbudget.pricing.cache import TenantCache
from ctxbudget.pricing.effort import checkpoint
from ctxbudget.recall.parts import Part, parts_of
from ctxbudget.recall.skims import Outline, PassageTerms, Skim, passage_terms, skim
from ctxbudget.recall.terms import Terms

# xxh3 is no cryptographic hash; an unknown seed keeps collisions from being prepared.
_SEED = secrets.randbits(62)

SkimCache = TenantCache[Skim | PassageTerms]
Cached = TypeVar("Cached", Skim, PassageTerms)


def new_cache(max_bytes: int) -> SkimCache:
    return TenantCache(max_bytes, lambda entry: entry.size())


class Place(NamedTuple):
    message: int
    part: int


class TextHistory:
    """`sent` are the messages' bytes, and `read` parses one. Every method is safe to repeat."""

    def __init__(
        self,
        sent: Sequence[bytes | Raw],
        read: Callable[[int], Message],
        *,
        format: int,
        tenant: str,
        cache: SkimCache,
    ) -> None:
        self._sent, self._read, self._format = sent, read, format
        self._tenant, self._cache = tenant, cache
        self._parts: dict[int, tuple[Part, ...]] = {}

    def __len__(self) -> int:
        return len(self._sent)

    def parts(self, message: int) -> tuple[Part, ...]:
        if message not in self._parts:
            checkpoint()
            self._parts[message] = tuple(parts_of(self._read(message)))
        return self._parts[message]

    def part(self, place: Place) -> Part:
        return self.parts(place.message)[place.part]

    def outline(self, place: Place) -> Outline:
        return self.skims[place.message].outlines[place.part]

    def outlines(self) -> Iterator[tuple[Place, Outline]]:
        for message, each in enumerate(self.skims):
            for part, outline in enumerate(each.outlines):
                yield Place(message, part), outline

    @cached_property
    def skims(self) -> list[Skim]:
        return self._cached(b"s", range(len(self)), lambda _, parts: skim(parts))

    def terms(self, messages: Sequence[int]) -> list[PassageTerms]:
        skims, terms = self.skims, Terms()
        return self._cached(
            b"t", messages, lambda message, parts: passage_terms(parts, skims[message], terms)
        )

    @cached_property
    def _digests(self) -> list[bytes]:
        return [xxh3_128_digest(message, _SEED + self._format) for message in self._sent]

    def _cached(
        self, kind: bytes, messages: Sequence[int], make: Callable[[int, Sequence[Part]], Cached]
    ) -> list[Cached]:
        keys = [self._digests[message] + kind for message in messages]
        found = self._cache.look_up(self._tenant, keys)
        for place, message in enumerate(messages):
            if found[place] is None:
                checkpoint()
                made = found[place] = make(message, tuple(parts_of(self._read(message))))
                self._cache.store(self._tenant, [(keys[place], made)])
        return cast("list[Cached]", found)

    def find(self, digest_start: bytes) -> Place | None:
        """The first text whose digest begins so."""
        checkpoint()
        for message, each in enumerate(self.skims):
            for part, outline in enumerate(each.outlines):
                if outline.digest.startswith(digest_start):
                    return Place(message, part)
        return None

    def locate(self, quote: Quote) -> Place | None:
        """Its text is nearly always where it was, and then no other message need be read."""
        if quote.message < len(self):
            for index, part in enumerate(self.parts(quote.message)):
                if part.source is quote.source and digest_of(part.text) == quote.digest:
                    return Place(quote.message, index)
        return self.find(quote.digest)

    def call_of(self, result: Place) -> Place | None:
        """The call that a result answers. Calls that share an id are answered in their order."""
        own = self.parts(result.message)
        call_id, tool = own[result.part].call_id, own[result.part].tool
        by_id: list[Place] = []
        by_name: list[Place] = []
        answered = sum(_answers(part, call_id) for part in own[: result.part])
        seen_call = False
        for message in reversed(range(result.message)):
            parts = self.parts(message)
            sources = {part.source for part in parts}
            if seen_call and not sources <= {Source.CALL, Source.ASSISTANT}:
                break
            seen_call = seen_call or Source.CALL in sources
            answered += sum(_answers(part, call_id) for part in parts)
            calls = [(n, part) for n, part in enumerate(parts) if part.source is Source.CALL]
            by_id[:0] = [Place(message, n) for n, part in calls if part.call_id == call_id]
            by_name[:0] = [Place(message, n) for n, part in calls if part.tool == tool]
            # Gemini's ids are optional on either side, and one that is missing is the tool's name.
            if by_id and call_id != self.part(by_id[0]).tool:
                break
        found = by_id or by_name
        return found[min(answered, len(found) - 1)] if found else None


def _answers(part: Part, call_id: str) -> bool:
    return part.source is Source.RESULT and part.call_id == call_id
