"""Telling, without decoding it, that JSON holds too many values.

Decoding holds the interpreter and takes some 70 bytes a value, so 30 MB of `0,` would stall every
tenant for seconds and take a gigabyte.
"""

from collections.abc import Sequence

from msgspec import Raw

MAX_JSON_VALUES = 2_000_000
TOO_MANY_VALUES = f"holds more than the limit of {MAX_JSON_VALUES:,} JSON values"

_STEP = 2**18  # other threads run between steps
# Each value but the outermost follows one of these.
OPENERS = (b",", b"[", b"{")


def count_characters(raw: bytes | Raw, characters: Sequence[bytes]) -> int:
    """Those inside strings count too."""
    text, count = memoryview(raw), 0
    for start in range(0, len(text), _STEP):
        step = bytes(text[start : start + _STEP])
        # `replace` skips from one to the next, and is several times faster than `count`.
        count += sum(len(step) - len(step.replace(each, b"")) for each in characters)
    return count


def has_too_many_values(raw: bytes | Raw) -> bool:
    """An empty array or object counts twice."""
    if len(raw) <= MAX_JSON_VALUES or count_characters(raw, OPENERS) < MAX_JSON_VALUES:
        return False
    text = memoryview(raw)
    values, in_string, open_escape = 1, False, b""
    for start in range(0, len(text), _STEP):
        step = (open_escape + text[start : start + _STEP]).replace(b"\\\\", b"")
        open_escape = b"\\" if step.endswith(b"\\") else b""
        parts = step.replace(b'\\"', b"").split(b'"')
        values += sum(map(b"".join(parts[in_string::2]).count, OPENERS))
        if values > MAX_JSON_VALUES:
            return True
        in_string ^= len(parts) % 2 == 0
    return False
