"""Keeps providers' keys from the service, and puts them back in what the service rewrote.

A key is known by the name that it goes under, wherever among a request's settings that is: an
argument such as `api_key`, a header, or a field of an MCP server. None of these costs tokens.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from ctxbudget_client._wire.json import encode, is_object, plain

_SECRET_NAME = re.compile(
    r"secret|password|credential|authoriz|authentic|connection_?string|cookie"
    r"|(key|key_?id|token|headers|auth|auth_?config|signature)$"
    # An address can hold a key too, and these others configure the SDK's own HTTP call.
    r"|^((server_?|base_?)?url|api_base|endpoint|extra_query|http_?options|timeout|client)$",
    re.IGNORECASE,
)
# This one is no key, and the service must see it to leave it out of a summary call.
_NO_SECRET = "fallback_credit_token"
# What the model reads. In there, "api_key" is just the name of some tool's parameter.
_CONTENT = frozenset(
    {"system", "instructions", "systemInstruction", "system_instruction", "documents", "variables"}
    | {"properties", "$defs", "definitions", "examples", "input_examples", "promptVariables"}
    | {"messages", "input", "contents", "prediction", "chat_template_kwargs"}
)
_KEY_IN_URL = re.compile(rb"(?i)([?&][\w-]*(?:key|token|secret|sig|signature)=)[^&\s\"'\\]+")
# A shorter value is a placeholder such as "none", which would blank ordinary words.
_SHORTEST_KEY = 8
_WITHOUT_PARTS = str | int | float | type | bytes | bytearray | memoryview | None


@lru_cache(maxsize=1024)
def is_secret(name: object) -> bool:
    return isinstance(name, str) and name != _NO_SECRET and bool(_SECRET_NAME.search(name))


def without_secrets(value: Any, found: list[str]) -> Any:
    """A copy of some settings that is safe to send. The texts left out are added to `found`."""
    if isinstance(value, _WITHOUT_PARTS):
        return value
    if not is_object(value):
        many = isinstance(value, Collection)
        return [without_secrets(item, found) for item in value] if many else value
    kept = {}
    for name, child in (value if isinstance(value, dict) else plain(value)).items():
        if is_secret(name):
            found.extend(_texts(child))
        else:
            kept[name] = child if name in _CONTENT else without_secrets(child, found)
    return kept


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for child in value.values():
            yield from _texts(child)
    elif hasattr(value, "model_fields_set"):
        yield from _texts(vars(value))


def restored(original: Any, sent: Any, returned: Any) -> Any:
    """`returned`, with all that was kept back when `original` went to the service as `sent`.

    A part that came back unchanged is the caller's own object again.
    """
    if returned == sent:
        return original
    if isinstance(returned, dict) and isinstance(sent, dict) and is_object(original):
        fields = plain(original)
        merged = {
            name: child for name, child in fields.items() if name in returned or name not in sent
        }
        for name, child in returned.items():
            merged[name] = restored(fields[name], sent[name], child) if name in sent else child
        return merged
    if isinstance(returned, list) and isinstance(sent, list):
        if len(returned) == len(sent):
            return list(map(restored, original, sent, returned))
        return [list(original)[sent.index(item)] if item in sent else item for item in returned]
    return returned


def redacted(body: bytes, secrets: Iterable[str], *, is_error: bool) -> bytes:
    """A provider's reply, less the keys that it echoes.

    An error may quote one anywhere. An answer only repeats whole settings, and its text is left
    alone, since it may be a summary.
    """
    for secret in secrets:
        # The last word, to find the key of "Bearer KEY" on its own too.
        for text in (secret, secret.rpartition(" ")[2]):
            if len(text) >= _SHORTEST_KEY:
                quoted = encode(text)
                body = body.replace(quoted, b'"***"')
                body = body.replace(quoted[1:-1], b"***") if is_error else body
    return _KEY_IN_URL.sub(rb"\1***", body) if is_error else body
