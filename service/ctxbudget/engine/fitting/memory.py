"""What one call of Fit draws from the history that it cuts. `recall` has the theory."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, partial

from msgspec.structs import replace

from ctxbudget.core.conversation import Message, Role, Text
from ctxbudget.core.fitting import notes
from ctxbudget.core.fitting.choices import just_sent
from ctxbudget.core.fitting.edits import Edits, MessageEdit, RemedyKind
from ctxbudget.core.fitting.kept import Kept, Recalled, Remembered
from ctxbudget.core.fitting.passages import PassageRoom
from ctxbudget.core.fitting.refs import Source
from ctxbudget.core.fitting.sizing import Contents
from ctxbudget.core.verdicts.plan import history_start
from ctxbudget.engine.measuring import Subject
from ctxbudget.formats.edited_request import EditedRequest
from ctxbudget.recall.answers import Answerer, open_calls
from ctxbudget.recall.hidden import Hidden
from ctxbudget.recall.history import TextHistory
from ctxbudget.recall.names import choose_names
from ctxbudget.recall.parts import parts_of
from ctxbudget.recall.plans import choose_records, holders_of_records
from ctxbudget.recall.quoting import Quoter
from ctxbudget.recall.reminders import just_typed, remind
from ctxbudget.recall.typed import Typed, find_typed

# Of a message that is repeated, such as "continue", the note holds this many, the latest.
MOST_REPEATS = 3
# The words that introduce a section of the note.
HEADING_TOKENS = 30
_HIDING = {RemedyKind.SHORTENED, RemedyKind.RESULTS_BLANKED}


class Memory:
    """Sizes are in local tokens. With `output_as_user`, tools speak as the user after the task."""

    def __init__(
        self,
        subject: Subject,
        request: Callable[[], EditedRequest],
        history: TextHistory,
        quoter: Quoter,
        *,
        output_as_user: bool,
    ) -> None:
        self._subject, self._request, self._history = subject, request, history
        self._quoter, self._output_as_user = quoter, output_as_user

    def spoken(self) -> Mapping[int, int]:
        return self._spoken

    def request_from(self) -> int:
        return self._typed.request_from

    def typed_stretches(self, index: int) -> dict[int, tuple[int, int]]:
        """As in `MessageEdit`."""
        parts = self._history.parts(index)
        own = [n for n, part in enumerate(parts) if part.source is Source.USER]
        stretches = {
            place: self._typed.stretch_of(parts[n].text)
            for place, n in enumerate(own)
            if n in self._typed_parts.get(index, ())
        }
        whole = {place: (0, len(parts[n].text)) for place, n in enumerate(own)}
        return {} if stretches == whole else stretches

    def contents(self, index: int, edit: MessageEdit) -> Contents:
        contents = self._request().contents(index)
        lengths = [end - start for start, end in edit.typed.values()]
        return contents._replace(text_lengths=lengths) if lengths else contents

    def records_tokens(self, most: int) -> int:
        everything = range(len(self._history))
        return self._count(notes.records_section(self._records(everything, (), most)))

    def holders_of_records(self) -> Collection[int]:
        return holders_of_records(self._history, self._typed)

    def keep(self, edits: Edits, left_out: Collection[int], plans: int, names: int) -> Kept:
        assert edits.replacement
        cut = self._cut(edits)
        kept = self._records(cut, left_out, plans)
        shown = self._shown_texts(replace(edits, replacement=replace(edits.replacement, kept=kept)))
        sources = [index for index in cut if index not in left_out]
        chosen = choose_names(self._history, sources, shown, names - HEADING_TOKENS, self._count)
        if self._request().recall_tool and self._subject.policy.recall_ratio:
            # Each cut adds a little to the cache, so that no recall has to read all of them.
            self._history.terms(cut)
        return replace(kept, names=tuple(chosen))

    def recall(self, edits: Edits, room: PassageRoom) -> dict[int, tuple[Recalled, ...]]:
        """For the recalls with which the history ends, or else for what was just typed."""
        edited = {index for index, edit in edits.messages.items() if edit.remedies & _HIDING}
        hidden = Hidden(self._cut(edits), edited, partial(self._sent_texts, edits))
        if not (hidden.cut or edited):
            return {}
        recalled: dict[int, tuple[Recalled, ...]] = {}
        if calls := open_calls(self._history):
            note_id = notes.id_of(self._request().note_text(edits)) if edits.replacement else ""
            answerer = Answerer(self._history, hidden, self._count, note_id)
            tokens = room.for_calls // len(calls)
            for asked in calls:
                index, answer = asked.result.message, answerer.answer(asked, tokens)
                recalled[index] = (*recalled.get(index, ()), answer)
        elif self.reminds():
            recalled = self._remind(edits, hidden, room.for_a_message)
        return {index: each for index, each in recalled.items() if index not in hidden.cut}

    def reminds(self) -> bool:
        """Whether the history ends in a typed message, and the model has no tool to recall with."""
        if self._request().recall_tool or not self._ends_with_the_user():
            return False
        return bool(just_typed(self._history, self._typed))

    def is_answered(self, edits: Edits) -> bool:
        """Whether a view has passages for the history's end already, as when a step is repeated."""
        for index in reversed(range(len(self._history))):
            if self._request().roles[index] is Role.ASSISTANT:
                break
            if any(self._quoter.write(index, each) for each in edits.of(index).recalled):
                return True
        return False

    def note_takes(self, edits: Edits, scaled: Callable[[int], int]) -> Remembered:
        replacement = edits.replacement
        if replacement is None:
            return Remembered()
        sections = (
            notes.words_section(self._request().pinned_words(edits), replacement.under_way),
            notes.records_section(replacement.kept),
            notes.names_section(replacement.kept),
        )
        return Remembered(*(scaled(self._count(text)) for text in sections))

    def recalled_tokens(self, edits: Edits) -> int:
        recalled = (
            self._quoter.write(index, each)
            for index, edit in edits.messages.items()
            for each in edit.recalled
            if not edit.blanked
        )
        return self._count("".join(recalled))

    def _remind(self, edits: Edits, hidden: Hidden, tokens: int) -> dict[int, tuple[Recalled, ...]]:
        new = just_typed(self._history, self._typed)
        pinned = edits.replacement.pinned if edits.replacement else ()
        reminder = remind(
            self._history,
            self._typed,
            hidden,
            whole_in_note={index for index in pinned if index not in hidden.edited},
            recalled_before=[
                quote
                for index, edit in edits.messages.items()
                for recalled in edit.recalled
                for quote in recalled.quotes
                if index < new[0].message
            ],
            tokens=tokens,
            count=self._count,
        )
        return {new[-1].message: (reminder,)}

    def _ends_with_the_user(self) -> bool:
        """It spares most steps of an agent the reading of its whole history."""
        entries = self._request().entries
        beside_results = bool(entries) and any(
            part.source is Source.USER for part in self._history.parts(len(entries) - 1)
        )
        return beside_results or bool(just_sent(entries))

    def _records(self, messages: range, left_out: Collection[int], tokens: int) -> Kept:
        note = self._request().earlier_note(messages.stop)
        records = choose_records(
            self._history,
            self._typed,
            lambda index: index in messages and index not in left_out,
            note.kept.records if note and messages.start not in left_out else (),
            tokens - HEADING_TOKENS,
            self._count,
        )
        return Kept(records=tuple(records))

    def _cut(self, edits: Edits) -> range:
        keep_from = edits.replacement.keep_from if edits.replacement else 0
        return range(history_start(self._request().entries), keep_from)

    def _shown_texts(self, edits: Edits) -> Iterator[str]:
        assert edits.replacement
        yield self._request().note_text(edits)
        for index in range(edits.replacement.keep_from, len(self._history)):
            yield from self._sent_texts(edits, index)

    def _sent_texts(self, edits: Edits, index: int) -> list[str]:
        if edits.of(index) == MessageEdit():
            return [part.text for part in self._history.parts(index)]
        return [part.text for part in parts_of(self._request().message(index, edits.of(index)))]

    @cached_property
    def _typed(self) -> Typed:
        return find_typed(self._history, output_as_user=self._output_as_user)

    @cached_property
    def _typed_parts(self) -> dict[int, list[int]]:
        parts: dict[int, list[int]] = {}
        for message, part in self._typed.places:
            parts.setdefault(message, []).append(part)
        return parts

    @cached_property
    def _spoken(self) -> dict[int, int]:
        request, spoken, repeats = self._request(), {}, Counter[tuple[bytes, ...]]()
        users = [
            i for i, e in enumerate(request.entries) if e.role is Role.USER and not e.superseded
        ]
        for index in reversed(users):
            outlines = self._history.skims[index].outlines
            written = sum(each.length for each in outlines if each.source is Source.USER)
            if typed := [outlines[part] for part in self._typed_parts.get(index, ())]:
                digests = tuple(outline.digest for outline in typed)
                repeats[digests] += 1
                tokens = request.user_tokens(index)
                if tokens and (repeats[digests] <= MOST_REPEATS or index == users[0]):
                    spoken[index] = tokens * sum(each.length for each in typed) // written
            elif not (written or request.entries[index].results):
                spoken[index] = request.user_tokens(index)  # an attachment alone
        return spoken

    def _count(self, text: str) -> int:
        return max(0, self._price(text) - self._price_of_nothing) if text else 0

    @cached_property
    def _price_of_nothing(self) -> int:
        return self._price(".") - 1

    def _price(self, text: str) -> int:
        message, subject = Message(Role.USER, (Text(text),)), self._subject
        return subject.estimator.price_message(message, subject.prompt.format, "").content
