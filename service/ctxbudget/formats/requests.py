"""Splits a provider's request body in one scan, leaving its messages undecoded."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from ctxbudget.core.conversation import Message, Setting, Slot
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.prompt import BODY_FIELD, Prompt
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.formats.detection import ForeignShapeError, detect_request, refuse_foreign_keys
from ctxbudget.formats.interface import Path, WireFormat, by_id
from ctxbudget.formats.other_apis import refuse_other_apis
from ctxbudget.formats.unknown import LARGE_FIELD, unread
from ctxbudget.jsontext.decoding import REFUSALS, decode, encode, repair
from ctxbudget.jsontext.limits import check_message_count, check_value_count, too_deep
from ctxbudget.jsontext.shape import Object, ShapeError

_RESPONSE_KEYS = frozenset(
    {"choices", "candidates", "output", "usageMetadata", "stop_reason", "stopReason"}
)
_MEDIA_DETAILS = {f"MEDIA_RESOLUTION_{level.upper()}": level for level in ("low", "medium", "high")}

# In any format these are options, labels or an SDK's own arguments, and never part of the prompt.
_FREE_KEYS = frozenset(
    {"model", "metadata", "user", "stop", "cache_control", "stream_options", "moderation"}
    | {"extra_headers", "extra_query", "headers", "api_key", "provider", "service_tier"}
)
# The fields that no reader knows are priced together, as if they were one with this key.
_UNKNOWN_FIELDS = "(unknown fields)"
_SIZEABLE = (str, list, dict)

_split_fields = msgspec.json.Decoder(
    dict[str, list[Raw] | dict[str, Raw] | str | int | float | bool | None]
).decode


def open_parts(wire_format: WireFormat, settings: bytes, messages: list[Raw]) -> "RequestPrompt":
    """As `open_request`, for a body that we have made and not yet joined together."""
    try:
        fields = _fields_of(settings) | {wire_format.messages_key: messages}
        return RequestPrompt(wire_format, fields)
    except ShapeError as error:
        raise InvalidInputError(BODY_FIELD, str(error)) from None


def open_request(format: int | None, body: bytes, model: str = "") -> "RequestPrompt":
    """With no `format`, it is detected from the body and from `model`.

    Raises InvalidInputError for a body that is not JSON, passes a limit or is of another format.
    """
    declared = None if format is None else by_id(format, "prompt.provider_request.format")
    try:
        fields = _fields_of(body)
        refuse_other_apis(fields)
        if wire_format := declared or detect_request(fields, model=model):
            return RequestPrompt(wire_format, fields)
        _refuse_response(fields)
        raise ShapeError("is in no format that the service reads: it has no messages")
    except ShapeError as error:
        raise InvalidInputError(BODY_FIELD, str(error)) from None


def _refuse_response(fields: Object) -> None:
    if not _RESPONSE_KEYS.isdisjoint(fields):
        raise ShapeError("is a response, not a request")


def _fields_of(body: bytes) -> Object:
    return {key: value for key, value in _split(body).items() if value is not None}


def _split(body: bytes) -> Object:
    check_value_count(body)
    try:
        try:
            return _split_fields(body)
        except REFUSALS:
            return _split_fields(repair(body))
    except RecursionError:
        raise too_deep() from None
    except REFUSALS:
        decode(body, 0)  # an excess of depth or a number out of range says more
        raise ShapeError("must be a JSON object") from None


class RequestPrompt(Prompt):
    """A provider's request. In `fields`, the values inside arrays and objects are undecoded."""

    def __init__(self, wire_format: WireFormat, fields: Object) -> None:
        self.format, self.wire_format, self.fields = wire_format.id, wire_format, fields
        self._check_format()
        self.messages = self._split_messages()
        self.settings, self._unknown = self._split_settings()
        if wire_format.chain_paths:
            self.chainable = not wire_format.chain_opt_in or wire_format.chain_opt_in in fields
            path, link = self._find(wire_format.chain_paths)
            self.chained, self.chains_by_response = bool(link), "previous" in path
            if isinstance(link, dict):
                link = self._find(((*path.split("."), "id"),))[1]
            self.chain_id = link if isinstance(link, str) else ""
            self.chain_keeps = wire_format.chain_keeps

        path, model = self._find(wire_format.model_paths)
        if model is not None and not isinstance(model, str):
            raise ShapeError("must be a string", path)
        self.model = model or ""
        self.max_output_tokens = self._count(wire_format.max_output_paths)
        self.answers = self._count(wire_format.answer_count_paths)
        self.thinking_budget = self._count(wire_format.thinking_budget_paths)
        self.context_window = self._count(wire_format.context_window_paths)
        _, detail = self._find(wire_format.media_detail_paths)
        if isinstance(detail, str):
            self.media_detail = _MEDIA_DETAILS.get(detail.upper(), "")

    def parse_message(self, index: int) -> Message:
        try:
            return self.wire_format.read_message(decode(self.messages[index], 2))
        except ShapeError as error:
            raise self._invalid(error.under(f"{self.wire_format.messages_key}[{index}]")) from None

    def parse_setting(self, key: str) -> Sequence[Setting]:
        try:
            if key == _UNKNOWN_FIELDS:
                return [Setting(Slot.UNKNOWN_FIELDS, blocks=unread(decode(self.settings[key], 0)))]
            return list(self.wire_format.settings[key]({key: decode(self.settings[key], 1)}, key))
        except ShapeError as error:
            raise self._invalid(error if error.path else error.under(key)) from None

    def check_whole(self) -> None:
        key = self.wire_format.messages_key
        stored = self.chained or not self.wire_format.stored_prompt_keys.isdisjoint(self.fields)
        if key not in self.fields and not stored:
            raise self._invalid(
                ShapeError(f"is missing; a {self.format.name} request needs it", key)
            )

    def pair_results(self, messages: list[PricedMessage]) -> list[PricedMessage]:
        return self.wire_format.pair_results(messages)

    def open_fields(self) -> Object:
        """The fields that we do not read, but from which a host may show its model any text.

        Unknown fields that are large enough to be priced are left out, as they are in `settings`.
        """
        templates = self.wire_format.template_keys & self.fields.keys()
        unknown = {} if _UNKNOWN_FIELDS in self.settings else self._unknown
        return unknown | {key: self.fields[key] for key in templates}

    def _check_format(self) -> None:
        own = self.wire_format
        if own.messages_key in self.fields:
            try:
                refuse_foreign_keys(self.fields, own)
            except ShapeError as error:
                raise self._invalid(error) from None
        elif likely := detect_request(self.fields):
            problem = f"is missing; the body looks like {likely.id.name}, not {own.id.name}"
            raise ShapeError(problem, own.messages_key)
        else:
            _refuse_response(self.fields)

    def _invalid(self, error: ShapeError) -> InvalidInputError:
        foreign = isinstance(error, ForeignShapeError)
        likely = detect_request(self.fields, besides=self.wire_format) if foreign else None
        hint = f"; the body looks like {likely.id.name}" if likely else ""
        return InvalidInputError(BODY_FIELD, f"{error}{hint}")

    def _split_messages(self) -> Sequence[bytes | Raw]:
        key = self.wire_format.messages_key
        messages = self.fields.get(key, [])
        if isinstance(messages, list):
            check_message_count(BODY_FIELD, len(messages))
            return messages
        if self.wire_format.lone_message and isinstance(messages, str | dict):
            return [encode(messages)]
        raise ShapeError("must be an array", key)

    def _split_settings(self) -> tuple[dict[str, bytes], Object]:
        """Those that are priced, and the fields that no reader knows."""
        own = self.wire_format
        settings, unknown = {}, {}
        for key, value in self.fields.items():
            if key in own.settings:
                settings[key] = encode(value)
            elif key != own.messages_key and isinstance(value, _SIZEABLE):
                if key not in own.free_keys and key not in _FREE_KEYS:
                    unknown[key] = value
                elif not isinstance(value, str):
                    decode(encode(value), 1)  # unpriced, but held to the same limits
        if unknown:
            sent = encode(unknown)
            if len(sent) >= LARGE_FIELD:
                settings[_UNKNOWN_FIELDS] = sent
            else:
                decode(sent, 0)
        return settings, unknown

    def _find(self, paths: tuple[Path, ...]) -> tuple[str, Any]:
        for path in paths:
            if path[0] not in self.fields:
                continue
            value: Any = self.fields
            for depth, key in enumerate(path, 1):
                value = value.get(key) if isinstance(value, dict) else None
                if isinstance(value, Raw):
                    value = decode(value, depth)
            if value is not None:
                return ".".join(path), value
        return "", None

    def _count(self, paths: tuple[Path, ...]) -> int | None:
        """Zero and negative counts mean "no limit" or "let the model choose"."""
        path, value = self._find(paths)
        if value is None:
            return None
        # Protobuf's JSON allows integers in strings.
        if isinstance(value, str) and len(value) < 20 and value.removeprefix("-").isdecimal():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ShapeError("must be a number", path)
        return min(int(value), MAX_TOKENS) if value >= 1 else None
