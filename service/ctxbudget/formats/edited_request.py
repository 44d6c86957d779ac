"""A request as it was sent, rendered with a fitting's edits. Other messages keep their bytes."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import Raw

from ctxbudget.core.conversation import Message, Role
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.fitting import texts
from ctxbudget.core.fitting.edits import Edits, MessageEdit
from ctxbudget.core.fitting.layout import NewMessage, Place, ask_after, lay_out
from ctxbudget.core.fitting.sizing import Contents
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.usage import Stop
from ctxbudget.formats.editing import Fields, objects
from ctxbudget.formats.requests import RequestPrompt
from ctxbudget.formats.stops import read_stop, was_withheld
from ctxbudget.jsontext.decoding import REFUSALS, decode, encode, repair
from ctxbudget.jsontext.shape import Object, ShapeError

# Claude takes no smaller thinking budget, and none that reaches the output limit.
_LEAST_THINKING = 1024
_MORE_THAN_ANY = 2**31
_split = msgspec.json.Decoder(dict[str, Raw]).decode


class Rendered(NamedTuple):
    body: bytes
    sources: list[int]  # for each message, the one that it was made from; -1 if it is new
    origins: list[int]  # the same, but -1 also where it was changed
    stripped: int  # how many messages lost their thinking


class EditedRequest:
    """`checks_prefix` says that the model refuses signed thinking behind any changed message."""

    def __init__(
        self,
        prompt: RequestPrompt,
        body: bytes,
        entries: Sequence[PricedMessage],
        *,
        family: str,
        checks_prefix: bool,
    ) -> None:
        if prompt.wire_format.editor is None:
            raise InvalidInputError("prompt.provider_request.format", "can be measured, not fitted")
        self._prompt, self._format, self.editor = (
            prompt,
            prompt.wire_format,
            prompt.wire_format.editor,
        )
        self._entries, self._roles = entries, [entry.role for entry in entries]
        self._family, self._checks_prefix = family, checks_prefix
        try:
            self._fields = _split(body)
        except REFUSALS:
            self._fields = _split(repair(body))
        self._lone = not isinstance(prompt.fields.get(self._format.messages_key, []), list)
        self.as_sent = Rendered(body, list(range(len(entries))), list(range(len(entries))), 0)

    def render(self, edits: Edits, *, keep_thinking: bool = False) -> Rendered:
        """Removing thinking can remove whole messages; `keep_thinking` keeps their indexes."""
        if edits == Edits():
            return self.as_sent
        fields = Fields(self._fields)
        if edits.output_limit:
            self._set_output(fields, edits.output_limit)
        if edits.provider_truncates and self.editor.truncation:
            fields.set(*self.editor.truncation)
        if not (edits.messages or edits.replacement or edits.strip_all_thinking):
            return self.as_sent._replace(body=fields.body())
        messages, rendered = self._messages(
            lay_out(self._roles, edits.replacement), edits, keep_thinking
        )
        return rendered._replace(body=self._body(fields, messages))

    def continuing_request(self, edits: Edits, end: int, instruction: str, output: int) -> bytes:
        """A summary request that begins as the agent's own did, and so is mostly cached."""
        messages, _ = self._messages(ask_after(self._roles, end, instruction), edits)
        # The harness's marker at the end of the history moves to the end of this part of it.
        later = b"".join(self._prompt.messages[end:])
        if end <= len(messages) and (b'"cache_control"' in later or b'"cachePoint"' in later):
            messages[end - 1] = last = self._decoded(encode(messages[end - 1]))
            self.editor.mark_for_cache(last)
        fields = self._summary_fields(output)
        self.editor.forbid_calls(fields)
        return self._body(fields, messages)

    def quoting_request(self, text: str, output: int) -> bytes:
        """A summary request of one user message."""
        fields = self._summary_fields(output)
        fields.remove(*self.editor.only_for_the_cache)
        return self._body(fields, [self.editor.text_message(Role.USER, text)])

    def message(self, index: int, edits: Edits) -> Message:
        return self._format.read_message(self._edited(index, edits.of(index)))

    def own_text(self, index: int) -> str:
        return texts.own_text(self._prompt.parse_message(index))

    def contents(self, index: int) -> Contents:
        def noting(lengths: list[int], text: str) -> str:
            lengths.append(len(text))
            return text

        message, results, own = (
            self._decoded(self._prompt.messages[index]),
            list[int](),
            list[int](),
        )
        self.editor.rewrite_results(message, partial(noting, results))
        self.editor.rewrite_text(message, partial(noting, own))
        media = _MORE_THAN_ANY - self.editor.remove_media(message, _MORE_THAN_ANY, "")
        return Contents(results, own, media)

    def read_summary(self, response: bytes, shortest_cut_off: int) -> str:
        """The text of a response, whole or streamed. Empty where it cannot stand for the history.

        That is a response that calls a tool, one that the provider withheld, and one that ran out
        of room before `shortest_cut_off` characters.
        """
        events = _events(response)
        replies = [self.editor.reply(event) for event in events]
        if any(reply.calls_tool for reply in replies) or was_withheld(events):
            return ""
        text = "".join(reply.text for reply in replies).strip()
        # Servers that do not parse a model's reasoning leave it in front of the answer.
        text = text.partition("</think>")[2].strip() if text.startswith("<think>") else text
        cut_off = read_stop(events) is not Stop.ORDINARY
        return "" if cut_off and len(text) < shortest_cut_off else text

    def _messages(
        self, places: list[Place], edits: Edits, keep_thinking: bool = False
    ) -> tuple[list[object], Rendered]:
        messages: list[object] = []
        sources, origins, stripped, changed = [], [], 0, False
        keep_from = edits.replacement.keep_from if edits.replacement else 0
        for position, place in enumerate(places):
            message: Object | None = None
            if isinstance(place, NewMessage):
                message, place = self.editor.text_message(*place), -1
            elif place < keep_from and self._entries[place].results:
                # It is pinned for the user's words; its results go with their calls.
                longest = edits.of(place).longest_text or _MORE_THAN_ANY
                text = texts.head_and_tail(self.own_text(place), longest)
                message = self.editor.text_message(Role.USER, text)
            elif place in edits.messages or self._lone:
                message = self._edited(place, edits.of(place))
            changed = changed or message is not None or place != position

            strips = edits.strip_all_thinking or (changed and self._checks_prefix)
            if strips and not keep_thinking and place >= 0 and self._roles[place] is Role.ASSISTANT:
                before = message or self._decoded(self._prompt.messages[place])
                if (after := self.editor.strip_thinking(before)) != before:
                    message, stripped = after, stripped + 1
                    if after is None:
                        continue
            messages.append(Raw(self._prompt.messages[place]) if message is None else message)
            sources.append(place)
            origins.append(place if message is None else -1)
        return messages, Rendered(b"", sources, origins, stripped)

    def _edited(self, index: int, edit: MessageEdit) -> Object:
        message, editor = self._decoded(self._prompt.messages[index]), self.editor
        if removed := _MORE_THAN_ANY if edit.blanked else edit.media_removed:
            editor.remove_media(message, removed, texts.REMOVED_MEDIA)
        if edit.blanked:
            editor.rewrite_results(message, lambda text: min(text, texts.BLANKED_RESULT, key=len))
        if edit.longest_result is not None:
            editor.rewrite_results(
                message, partial(texts.head_and_tail, longest=edit.longest_result)
            )
        if edit.longest_text is not None:
            editor.rewrite_text(message, partial(texts.head_and_tail, longest=edit.longest_text))
        return message

    def _decoded(self, raw: bytes | Raw) -> Object:
        message = decode(raw, 2)
        return (
            self.editor.text_message(Role.USER, message)
            if isinstance(message, str)
            else dict(message)
        )

    def _body(self, fields: Fields, messages: list[object]) -> bytes:
        return fields.body(**{self._format.messages_key: messages})

    def _summary_fields(self, output: int) -> Fields:
        fields = Fields(self._fields)
        fields.remove(*self.editor.not_for_summaries)
        self._set_output(fields, output, may_raise=True)
        return fields

    def _set_output(self, fields: Fields, limit: int, *, may_raise: bool = False) -> None:
        present = [path for path in self._format.max_output_paths if fields.get(path) is not None]
        for path in present or [self.editor.output_path(fields, self._family)]:
            asked = fields.get(path)
            if may_raise or not (type(asked) is int and 0 < asked <= limit):
                fields.set(path, limit)
        thinking = max(limit * 3 // 4, _LEAST_THINKING)
        for path in self._format.thinking_budget_paths:
            budget = fields.get(path)
            if isinstance(budget, int | float) and budget > min(thinking, limit - 1):
                if thinking < limit:
                    fields.set(path, thinking)
                else:
                    fields.remove(path[:-1] if path[-1] == "budget_tokens" else path)


def _events(response: bytes) -> list[Object]:
    """A whole response, an array of events, server-sent events or JSON Lines."""
    with suppress(ShapeError):
        return objects(decode(response, 0))
    lines = (line.removeprefix(b"data:").strip() for line in response.splitlines())
    with suppress(ShapeError):
        return [decode(line, 0) for line in lines if line.startswith(b"{")]
    return []
