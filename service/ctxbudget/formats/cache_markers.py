"""The markers with which a harness tells a provider where to cache. It moves them at every step."""

from collections.abc import Iterator
from typing import Any

from ctxbudget.jsontext.shape import Object

# Two are keys of a block. Bedrock's is a block of its own.
BLOCK_MARKER = "cachePoint"
MARKERS = ("cache_control", "prompt_cache_breakpoint", BLOCK_MARKER)
# Markers stand only under these. The same key inside a tool's arguments is content.
_HOLDERS = ("content", "output", "tools", "tool_calls")


def may_hold_marker(raw: bytes) -> bool:
    return any(marker.encode() in raw for marker in MARKERS)


def without_markers(value: Any) -> Any:
    if isinstance(value, list):
        blocks = (each for each in value if not _is_block_marker(each))
        return [without_markers(block) for block in blocks]
    if isinstance(value, dict):
        return {
            key: without_markers(child) if key in _HOLDERS else child
            for key, child in value.items()
            if key not in MARKERS
        }
    return value


def markers_in(value: object) -> Iterator[Object]:
    """Each as an object of one key, with its settings, such as a `ttl`."""
    if isinstance(value, list):
        for each in value:
            yield from markers_in(each)
    elif isinstance(value, dict):
        for key, child in value.items():
            if key in MARKERS and child:
                yield {key: child}
            elif key in _HOLDERS:
                yield from markers_in(child)


def _is_block_marker(block: object) -> bool:
    return isinstance(block, dict) and block.keys() == {BLOCK_MARKER}
