"""Providers' SDK objects as the JSON on their wire. No SDK is imported."""

import base64
import json
from collections.abc import Collection, Mapping
from datetime import date
from enum import Enum
from typing import Any


def plain(value: Any) -> Any:
    """The nearest thing that JSON has. Its parts may need the same again."""
    if isinstance(value, type):
        if hasattr(value, "model_json_schema"):
            return value.model_json_schema()
    elif comes_from(value, "langchain"):
        raise TypeError(
            f"LangChain's {type(value).__name__} is not what the provider is sent; give the model "
            "http_client=client.http_client(), or pass convert_to_openai_messages(messages)"
        )
    elif hasattr(value, "model_dump"):
        return _dump(value)
    elif isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    elif isinstance(value, Enum):
        return value.value
    elif isinstance(value, date):
        return value.isoformat()
    elif isinstance(value, Mapping):
        return dict(value)
    elif isinstance(value, Collection):
        return list(value)
    raise TypeError(
        f"cannot write a {type(value).__name__} as JSON; pass what the provider is sent, with "
        "lists in place of iterators and schemas in place of functions"
    )


def _dump(model: Any) -> Any:
    left_out = set(getattr(model, "__api_exclude__", ()))
    # These two SDKs send what was set. Others rely on defaults, as for a message's role.
    only_set = comes_from(model, "openai.", "anthropic.")
    if only_set and "snapshot" in model.model_fields_set:
        left_out.add("snapshot")  # stream helpers repeat all the text so far in each event
    return model.model_dump(
        by_alias=True,
        exclude_unset=only_set,
        exclude_none=not only_set,
        exclude=left_out,
        warnings=False,
    )


def comes_from(value: object, *packages: str) -> bool:
    return type(value).__module__.startswith(packages)


def is_object(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "model_dump")


_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=plain)
_sorting_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def encode(value: object, *, sort_keys: bool = False) -> bytes:
    text = (_sorting_encoder if sort_keys else _encoder).encode(value)
    # A lone surrogate has no UTF-8, and its Python escape is also its JSON escape.
    return text.encode(errors="backslashreplace")


def join_object(fields: Mapping[str, bytes]) -> bytes:
    return b"{%b}" % b",".join(b"%b:%b" % (encode(key), raw) for key, raw in fields.items())


def join_array(items: Collection[bytes]) -> bytes:
    return b"[%b]" % b",".join(items)
