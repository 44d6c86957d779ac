"""Cures that need no summary: which messages to shorten, and which media to drop."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.stored.state import Culprit, PartRefusal
from ctxbudget.core.verdicts.plan import MediaDrop

MAX_SHRINKS = 100


class Shrink(NamedTuple):
    message_index: int
    tokens: int
    target_tokens: int


def level(sizes: Mapping[int, int], excess: int) -> dict[int, int]:
    """New sizes that take `excess` off the largest, cutting them to one level. Empty if none do."""
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:MAX_SHRINKS]
    total = 0
    for count, index in enumerate(largest, 1):
        total += sizes[index]
        height = (total - excess) // count
        if height > 0 and (count == len(largest) or height >= sizes[largest[count]]):
            return dict.fromkeys(sorted(largest[:count]), height) if excess > 0 else {}
    return {}


def shrink_bytes(
    entries: Sequence[PricedMessage], excess: int, scaled: Callable[[int], int]
) -> tuple[Shrink, ...]:
    """The texts to shorten so that the body loses `excess` bytes."""
    sizes = {index: entry.size_bytes - entry.media_bytes for index, entry in enumerate(entries)}
    return tuple(
        _in_proportion(entries, index, size / sizes[index], scaled)
        for index, size in level(sizes, excess).items()
    )


def _in_proportion(
    entries: Sequence[PricedMessage], index: int, share: float, scaled: Callable[[int], int]
) -> Shrink:
    tokens = scaled(entries[index].tokens)
    return Shrink(index, tokens, int(tokens * share))


def oldest_media(
    entries: Sequence[PricedMessage], *, images: int = 0, size_bytes: int = 0
) -> list[MediaDrop]:
    """The oldest media that add up to this many images and bytes, or all that there are."""
    drops = []
    for index, entry in enumerate(entries):
        if images <= 0 and size_bytes <= 0:
            break
        if entry.media_bytes and size_bytes > 0:
            # The sizes of one message's media are not known apart, so they are taken as equal.
            held = max(1, entry.images)
            count = min(held, max(images, -(-size_bytes * held // entry.media_bytes)))
            size_bytes -= entry.media_bytes * count // held
        else:
            count = min(entry.images, max(0, images))
        if count:
            drops.append(MediaDrop(index, count))
            images -= min(count, entry.images)
    return drops


def refused_messages(entries: Sequence[PricedMessage], part: PartRefusal) -> list[int]:
    """The messages that an error meant.

    Its index is checked against the content, since a gateway may have renumbered the messages.
    """
    if part.culprit is Culprit.MEDIA:
        sizes = {i: e.media_bytes for i, e in enumerate(entries) if e.media_bytes or e.images}
    else:
        sizes = {i: e.size_bytes - e.media_bytes or e.tokens for i, e in enumerate(entries)}
    if not sizes:
        return []
    named, largest = part.message_index, max(sizes.values())
    if over := [index for index, size in sizes.items() if part.limit and size > part.limit]:
        return [named] if named in over and part.culprit is Culprit.MEDIA else over
    if named in sizes and (part.culprit is Culprit.MEDIA or sizes[named] * 2 >= largest):
        return [named]
    # The older media were accepted before.
    return [max(sizes) if part.culprit is Culprit.MEDIA else max(sizes, key=sizes.__getitem__)]


def shrink_refused(
    entries: Sequence[PricedMessage], index: int, limit: int | None, scaled: Callable[[int], int]
) -> Shrink:
    """To a little under the limit that the error stated, or else to half."""
    size = entries[index].size_bytes - entries[index].media_bytes
    share = 0.9 * limit / size if limit and size > limit else 0.5
    return _in_proportion(entries, index, share, scaled)
