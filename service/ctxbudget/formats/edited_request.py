"""A request as it was sent, rendered with a fitting's edits. Other messages keep their bytes."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from ctxbudget.core.conversation import Message, Role, Text
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.fitting import notes, texts
from ctxbudget.core.fitting.edits import Edits, MessageEdit
from ctxbudget.core.fitting.kept import Recalled
from ctxbudget.core.fitting.layout import Place, Written, lay_out
from ctxbudget.core.fitting.refs import digest_of
from ctxbudget.core.fitting.shortening import blanked, shortened
from ctxbudget.core.fitting.sizing import Contents
from ctxbudget.core.priced import PricedMessage
from ctxbudget.formats.cache_markers import without_markers
from ctxbudget.formats.editing import Fields
from ctxbudget.formats.interface import WireFormat
from ctxbudget.formats.requests import RequestPrompt, open_parts
from ctxbudget.jsontext.decoding import REFUSALS, decode, encode, repair
from ctxbudget.jsontext.shape import Object

# Claude takes no smaller thinking budget, and none that reaches the output limit.
_LEAST_THINKING = 1024
_MORE_THAN_ANY = 2**31
_split = msgspec.json.Decoder(dict[str, Raw]).decode


class Rendered(NamedTuple):
    messages: list[object]
    sources: list[int]  # for each message, the one that it was made from; -1 if it is new
    origins: list[int]  # the same, but -1 also where it was changed
    stripped: int  # how many messages lost their thinking


class Draft(NamedTuple):
    """A body in parts. Most are only measured, and need never be joined."""

    format: WireFormat
    fields: Fields
    messages: list[object]

    def body(self) -> bytes:
        return self.fields.body(**{self.format.messages_key: self.messages})

    def prompt(self) -> RequestPrompt:
        messages = [each if type(each) is Raw else Raw(encode(each)) for each in self.messages]
        return open_parts(self.format, self._replace(messages=[]).body(), messages)


class EditedRequest:
    """It serves one call. What it works out about the history is kept for that long.

    `recall_tool` is that tool's name if the request lists it, and `quote` writes out what was
    recalled into a message.
    """

    def __init__(
        self,
        prompt: RequestPrompt,
        body: bytes,
        entries: Sequence[PricedMessage],
        family: str,
        recall_tool: str,
        quote: Callable[[int, Recalled], str],
    ) -> None:
        if prompt.wire_format.editor is None:
            raise InvalidInputError("prompt.provider_request.format", "can be measured, not fitted")
        self.prompt, self.editor, self.entries = prompt, prompt.wire_format.editor, entries
        self.roles = [entry.role for entry in entries]
        self._format, self._body, self._family = prompt.wire_format, body, family
        self._lone = not isinstance(prompt.fields.get(self._format.messages_key, []), list)
        self._contents: dict[int, Contents] = {}
        self.recall_tool, self._quote = recall_tool, quote

    def render(self, edits: Edits) -> Rendered:
        return self.render_places(lay_out(self.roles, edits.replacement), edits)

    def render_places(self, places: Sequence[Place], edits: Edits) -> Rendered:
        messages: list[object] = []
        sources, origins, stripped = [], [], 0
        for place in places:
            message: Object | None = None
            if place is Written.NOTE:
                message, place = self._note(edits), -1
            elif place is Written.BRIDGE:
                message, place = self._bridge(), -1
            elif place in edits.messages or self._lone:
                edit = edits.of(place)
                message = self._edited(place, edit)
                if (
                    edit.without_thinking
                    and (bare := self.editor.strip_thinking(message)) != message
                ):
                    message, stripped = bare, stripped + 1
                    if bare is None:
                        continue
                if not self._lone and message == self.decoded(place):
                    message = None
            messages.append(Raw(self.prompt.messages[place]) if message is None else message)
            sources.append(place)
            origins.append(place if message is None else -1)
        return Rendered(messages, sources, origins, stripped)

    def fields(self) -> Fields:
        """A copy of the request's own, to change."""
        return Fields(self._raw_fields)

    def draft(self, messages: list[object], fields: Fields | None = None) -> Draft:
        return Draft(self._format, fields or self.fields(), messages)

    def set_output(self, fields: Fields, limit: int) -> None:
        """In the field that the request uses. A thinking budget is kept below it."""
        present = [path for path in self._format.max_output_paths if fields.get(path) is not None]
        for path in present or [self.editor.output_path(fields, self._family)]:
            fields.set(path, limit)
        thinking = max(limit * 3 // 4, _LEAST_THINKING)
        for path in self._format.thinking_budget_paths:
            budget = fields.get(path)
            if isinstance(budget, int | float) and budget > min(thinking, limit - 1):
                if thinking < limit:
                    fields.set(path, thinking)
                else:
                    fields.remove(path[:-1] if path[-1] == "budget_tokens" else path)

    def after_change(self, before: Edits, edits: Edits, *, checks_prefix: bool) -> Edits:
        """Adds to `edits` the removal of what refers to messages that are no longer as they were.

        `checks_prefix` says that the model refuses signed thinking behind any changed message.
        Answers that come later were given to the changed history, so they stay as they are.
        """
        changed = [index for index, edit in edits.messages.items() if edit != before.of(index)]
        kept_from = edits.replacement.keep_from if edits.replacement else 0
        first = min(changed, default=len(self.entries)) + 1
        if edits.replacement != before.replacement:
            first = kept_from
        later = [
            index
            for index in range(max(first, kept_from), len(self.entries))
            if self.roles[index] is Role.ASSISTANT
        ]
        strips = checks_prefix and any(self.entries[index].signed_thinking for index in later)
        stale = {}
        for index in later:
            edit, cites = edits.of(index), b'"citations"' in bytes(self.prompt.messages[index])
            if strips or cites:
                stale[index] = replace(
                    edit, without_thinking=edit.without_thinking or strips, without_citations=cites
                )
        return edits.with_messages(stale)

    def message(self, index: int, edit: MessageEdit) -> Message:
        if edit == MessageEdit():
            return self.prompt.parse_message(index)
        return self._format.read_message(self._edited(index, edit))

    def decoded(self, index: int) -> Object:
        message = decode(self.prompt.messages[index], 2)
        if isinstance(message, str):
            return self.editor.text_message(Role.USER, message)
        return dict(message)

    def contents(self, index: int) -> Contents:
        def noting(text: str) -> str:
            own.append(len(text))
            return text

        if index not in self._contents:
            message, own = self.decoded(index), list[int]()
            results = list(map(len, self.editor.result_texts(message)))
            self.editor.rewrite_text(message, noting)
            if note := notes.read_note(self._own_text(index)):
                own = [len(note.words)]
            media = _MORE_THAN_ANY - self.editor.remove_media(message, _MORE_THAN_ANY, "")
            self._contents[index] = Contents(results, own, media)
        return self._contents[index]

    def user_tokens(self, index: int) -> int:
        """The local tokens of a user's message without its results, or of a note's words."""
        entry = self.entries[index]
        tokens = max(0, entry.tokens - sum(tokens for _, tokens in entry.results))
        if index == self._first_of_user and (note := self.earlier_note(index + 1)):
            return tokens * len(note.words) // len(self._own_text(index))
        return tokens

    def earlier_note(self, keep_from: int) -> notes.Note | None:
        """A note that the caller has kept among its messages."""
        first = self._first_of_user
        return notes.read_note(self._own_text(first)) if first < keep_from else None

    def pinned_words(self, edits: Edits) -> list[notes.Words]:
        return [self._words(index, edits.of(index)) for index in self._pinned_users(edits)]

    def note_text(self, edits: Edits) -> str:
        assert edits.replacement
        return notes.note_text(edits.replacement, self.pinned_words(edits), self.recall_tool)

    @cached_property
    def _first_of_user(self) -> int:
        return self.roles.index(Role.USER) if Role.USER in self.roles else _MORE_THAN_ANY

    @cached_property
    def _raw_fields(self) -> dict[str, Raw]:
        try:
            return _split(self._body)
        except REFUSALS:
            return _split(repair(self._body))

    def _own_text(self, index: int) -> str:
        return texts.own_text(self.prompt.parse_message(index))

    def _pinned_users(self, edits: Edits) -> list[int]:
        assert edits.replacement
        return [index for index in edits.replacement.pinned if self.roles[index] is Role.USER]

    def _words(self, index: int, edit: MessageEdit) -> notes.Words:
        longest = _MORE_THAN_ANY if edit.longest_text is None else edit.longest_text
        message = self.prompt.parse_message(index)
        text = texts.own_text(message)
        if note := notes.read_note(text):
            start = text.index(note.words)
            return notes.Words(shortened(text, longest, (start, start + len(note.words))), True)
        if not edit.typed:
            return notes.Words(texts.own_text(self.message(index, edit)), False)
        own = enumerate(block.text for block in message.blocks if isinstance(block, Text))
        typed = (shortened(text, longest, edit.typed[n]) for n, text in own if n in edit.typed)
        return notes.Words("\n".join(typed), False)

    def _note(self, edits: Edits) -> Object:
        attachments = []
        for index in self._pinned_users(edits):
            # What stands beside tool results belongs to them, and goes with their calls.
            if not self.entries[index].results:
                message = without_markers(self._edited(index, edits.of(index)))
                attachments += self.editor.attachments(message)
        return self.editor.user_message(self.note_text(edits), attachments)

    def _bridge(self) -> Object:
        answers = (i for i in reversed(range(len(self.roles))) if self.roles[i] is Role.ASSISTANT)
        latest = [self.decoded(index) for index, _ in zip(answers, range(4), strict=False)]
        return self.editor.bridge(texts.BRIDGE, latest)

    def _edited(self, index: int, edit: MessageEdit) -> Object:
        """Texts are rewritten before media leave their notes, as a ref names a text as it came."""
        message, editor = self.decoded(index), self.editor
        if edit.blanked or edit.recalled or edit.longest_result is not None:
            editor.rewrite_results(message, self._result_rewriter(index, edit))
        if edit.longest_text is not None:
            editor.rewrite_text(message, partial(shortened, longest=edit.longest_text))
        if removed := _MORE_THAN_ANY if edit.blanked else edit.media_removed:
            editor.remove_media(message, removed, texts.REMOVED_MEDIA)
        if edit.without_citations:
            editor.strip_citations(message)
        for recalled in edit.recalled:
            if recalled.answering is None and (passages := self._quote(index, recalled)):
                editor.append_text(message, passages)
        return message

    def _result_rewriter(self, index: int, edit: MessageEdit) -> Callable[[str], str]:
        answers = {
            (each.answering.result, each.answering.twins_before): self._quote(index, each)
            for each in edit.recalled
            if each.answering
        }
        seen: Counter[str] = Counter()

        def rewrite(text: str) -> str:
            answer = answers.get((digest_of(text), seen[text])) if answers else None
            seen[text] += 1
            if answer:
                return texts.REMOVED_RECALL if edit.blanked else answer
            if edit.blanked:
                return blanked(text)
            return text if edit.longest_result is None else shortened(text, edit.longest_result)

        return rewrite
