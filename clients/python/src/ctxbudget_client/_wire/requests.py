"""The harness's request, as JSON or as an SDK call's arguments, and how it is written back.

Each kind gives a `Draft` for the service. `rewritten` turns a changed draft into the same kind
again, with everything that the service was not shown back in its place.
"""

import base64
import copy
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from ctxbudget_client._types import Format
from ctxbudget_client._wire.draft import Draft, messages_key
from ctxbudget_client._wire.json import encode, join_array, join_object
from ctxbudget_client._wire.messages import Message, read_message
from ctxbudget_client._wire.scanner import Scanner
from ctxbudget_client._wire.secrets import restored, without_secrets

_REMOVED = object()
# The types with which SDKs say that an argument was not given.
_ABSENT = ("NoneType", "NotGiven", "Omit", "Unset")


class Request:
    def __init__(
        self, format: Format, settings: Mapping[str, Any], messages: list[Message] | None
    ) -> None:
        self.secrets: list[str] = []
        self._settings = _as_the_api_takes_them(settings)
        shown = without_secrets(self._settings, self.secrets)
        encoded = {key: encode(value) for key, value in shown.items()}
        self.draft = Draft(format=format, settings=encoded, messages=messages)

    def rewritten(self, draft: Draft) -> Any:
        """What to give the provider for `draft`. For its own draft, the very thing it came as."""
        raise NotImplementedError

    def for_summary(self, body: bytes) -> Any:
        """What to give the provider for a summary call that the service wrote."""
        return self.rewritten(read_returned(body, self.draft))

    def _changes(self, draft: Draft) -> dict[str, Any]:
        """The settings that differ in `draft`, each with its new value or _REMOVED."""
        before = self.draft.settings
        changes: dict[str, Any] = {key: _REMOVED for key in before if key not in draft.settings}
        for key, raw in draft.settings.items():
            if key not in before:
                changes[key] = json.loads(raw)
            elif raw != before[key]:
                sent, returned = json.loads(before[key]), json.loads(raw)
                if sent != returned:
                    changes[key] = restored(self._settings[key], sent, returned)
        return changes


class JsonRequest(Request):
    """A request's JSON. Raises ValueError for anything but an object."""

    def __init__(self, format: Format, body: str | bytes, scanner: Scanner) -> None:
        self._body = body
        data = body.encode(errors="backslashreplace") if isinstance(body, str) else body
        self._fields, messages = scanner.scan(data, messages_key(format))
        settings = {key: json.loads(raw) for key, raw in self._fields.items() if raw}
        super().__init__(format, settings, messages)

    def rewritten(self, draft: Draft) -> str | bytes:
        if draft is self.draft:
            return self._body
        fields = dict(self._fields)
        for key, value in self._changes(draft).items():
            fields[key] = b"" if value is _REMOVED else encode(value)
        if draft.messages is not None:
            fields[messages_key(draft.format)] = join_array([each.raw for each in draft.messages])
        body = join_object({key: raw for key, raw in fields.items() if raw})
        return body.decode() if isinstance(self._body, str) else body


class ArgumentsRequest(Request):
    """An SDK call's keyword arguments. Raises TypeError for a value that has no JSON."""

    def __init__(self, format: Format, arguments: Mapping[str, Any], cache: "MessageCache") -> None:
        self._arguments, self._as_given = arguments, dict(arguments)
        settings = {**arguments, **(arguments.get("extra_body") or {})}
        self._objects: list[Any] = []
        self._copied: list[_Copied] = []
        messages = None
        if isinstance(settings.get(messages_key(format)), list | tuple):
            self._objects = list(settings.pop(messages_key(format)))
            self._copied = cache.read(self._objects)
            messages = [each.message for each in self._copied]
        super().__init__(format, settings, messages)

    def rewritten(self, draft: Draft) -> Mapping[str, Any]:
        if draft is self.draft:
            return self._arguments
        return self._written(draft, self._objects)

    def for_summary(self, body: bytes) -> Mapping[str, Any]:
        # A summary may outlast its step, and by then the caller may have changed its messages.
        copies = [
            own if copied.copy is _REMOVED else copied.copy
            for own, copied in zip(self._objects, self._copied, strict=True)
        ]
        return self._written(read_returned(body, self.draft), copies)

    def _written(self, draft: Draft, objects: list[Any]) -> Mapping[str, Any]:
        changes = self._changes(draft)
        if "text" in changes:
            changes["text_format"] = _REMOVED  # it had been moved into `text`
        if draft.messages is not None:
            own = dict(zip(map(id, self.draft.messages or ()), objects, strict=True))
            # boto3 takes bytes where the wire has base64. Only its arguments name the model so.
            hook = _with_bytes if "modelId" in self._as_given else None
            changes[messages_key(draft.format)] = [
                own[id(each)] if id(each) in own else json.loads(each.raw, object_hook=hook)
                for each in draft.messages
            ]
        arguments = dict(self._as_given)
        if extra := dict(arguments.get("extra_body") or {}):
            arguments["extra_body"] = extra
        for key, value in changes.items():
            if value is _REMOVED:
                arguments.pop(key, None)
                extra.pop(key, None)
            else:
                (extra if key in extra else arguments)[key] = value
        return arguments


def _with_bytes(block: dict[str, Any]) -> dict[str, Any]:
    for holder, name in (("source", "bytes"), ("reasoningContent", "redactedContent")):
        if isinstance(inner := block.get(holder), dict) and isinstance(inner.get(name), str):
            inner[name] = base64.b64decode(inner[name])
    return block


def _as_the_api_takes_them(arguments: Mapping[str, Any]) -> dict[str, Any]:
    fields = _given({**arguments, **(arguments.get("extra_body") or {}), "extra_body": None})
    if isinstance(config := fields.get("config"), Mapping) or hasattr(config, "model_dump"):
        fields["config"] = _given(dict(fields["config"]))  # Gemini's; a model iterates as pairs
    # The `parse` helpers take a class where the API takes a schema.
    if isinstance(model := fields.get("response_format"), type):
        schema = {"name": model.__name__, "schema": model}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    if isinstance(model := fields.get("output_format"), type):
        fields["output_format"] = {"type": "json_schema", "schema": model}
    if isinstance(model := fields.pop("text_format", None), type):
        text_format = {"type": "json_schema", "name": model.__name__, "schema": model}
        fields["text"] = {**fields.get("text", {}), "format": text_format}
    return fields


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if type(value).__name__ not in _ABSENT}


class _Copied(NamedTuple):
    copy: object
    message: Message


class MessageCache:
    """Encodes only the messages that changed since a session's last request.

    A caller may change a message in place, so each is compared with a deep copy. The copy shares
    the caller's strings, and Python finds a string equal to itself without reading it, so the
    cost follows the number of messages and not their length.
    """

    def __init__(self) -> None:
        self._in_order: list[_Copied] = []
        self._by_identity: dict[int, _Copied] = {}

    def read(self, objects: list[Any]) -> list[_Copied]:
        last, known, in_order = self._in_order, self._by_identity, []
        # Most requests only add to the last, which one comparison of the whole lists shows.
        if _are_equal([each.copy for each in last], objects[: len(last)]):
            in_order = list(last)
        for index in range(len(in_order), len(objects)):
            value = objects[index]
            # A harness either keeps its objects, and may move them, or builds equal ones anew.
            entry = known.get(id(value))
            if not _is_unchanged(entry, value):
                entry = last[index] if index < len(last) else None
                if not _is_unchanged(entry, value):
                    entry = None
            in_order.append(entry or _copied(value))
        self._in_order = in_order
        self._by_identity = dict(zip(map(id, objects), in_order, strict=True))
        return in_order


def _is_unchanged(entry: _Copied | None, value: object) -> bool:
    return entry is not None and _are_equal(entry.copy, value)


def _are_equal(one: object, other: object) -> bool:
    try:
        return bool(one == other)
    except ValueError:  # an array, which is neither true nor false
        return False


def _copied(value: object) -> _Copied:
    message = read_message(encode(value))
    try:
        return _Copied(copy.deepcopy(value), message)
    except TypeError:  # a memoryview, say; it is encoded again each time
        return _Copied(_REMOVED, message)


def read_returned(body: bytes, sent: Draft) -> Draft:
    """A request that the service wrote from `sent`. A message that it repeats is that same one."""
    fields, messages = Scanner().scan(body, messages_key(sent.format))
    if messages is not None:
        known = {each.shown: each for each in sent.messages or ()}
        messages = [known.get(each.raw, each) for each in messages]
    settings = {key: raw for key, raw in fields.items() if raw}
    return Draft(format=sent.format, settings=settings, messages=messages)
