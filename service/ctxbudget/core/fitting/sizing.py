"""How far some messages must be shortened to fit an allowance of tokens between them.

Only whole messages have a price, so the share of their characters that stays is a guess. The
engine measures the result, and a miss is corrected by the next step.
"""

from collections.abc import Mapping
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from ctxbudget.core.fitting.edits import Edits, MessageEdit
from ctxbudget.core.fitting.shortening import SHORTEST_TEXT, fair_cap

# In a message with media, what it costs beyond this much for its text is put down to them.
_TOKENS_PER_CHARACTER = 0.3


class Contents(NamedTuple):
    """What can be taken out of a message as it was sent."""

    result_lengths: list[int]
    text_lengths: list[int]
    media: int


def shorten(
    edits: Edits, contents: Mapping[int, Contents], *, tokens: int, allowance: int, own_text: bool
) -> dict[int, MessageEdit]:
    """Edits that bring these messages from `tokens` to `allowance`. Empty if none can help.

    They shorten tool results, or with `own_text` what the speaker wrote. Where the text would
    fit, or media alone pass the allowance, they remove the oldest media instead.
    """
    field = "longest_text" if own_text else "longest_result"
    lengths = {}
    for index, each in contents.items():
        whole = each.text_lengths if own_text else each.result_lengths
        cap = getattr(edits.of(index), field)
        lengths[index] = [min(length, cap or length) for length in whole]
    all_lengths = [length for each in lengths.values() for length in each]
    media = {index: each.media - edits.of(index).media_removed for index, each in contents.items()}
    has_media = any(count > 0 for count in media.values())
    if allowance >= tokens:
        return {}
    text_tokens = (
        min(tokens, int(sum(all_lengths) * _TOKENS_PER_CHARACTER)) if has_media else tokens
    )
    media_tokens = tokens - text_tokens

    if text_tokens > allowance > media_tokens:
        share = (allowance - media_tokens) / text_tokens
        cap = max(SHORTEST_TEXT, fair_cap(all_lengths, int(sum(all_lengths) * share)))
        longer = [index for index, each in lengths.items() if max(each, default=0) > cap]
        if longer or not has_media:
            return {index: replace(edits.of(index), **{field: cap}) for index in longer}
    return _remove_oldest_media(edits, media, (tokens - allowance) / max(1, media_tokens))


def _remove_oldest_media(
    edits: Edits, media: Mapping[int, int], share: float
) -> dict[int, MessageEdit]:
    """Removes this share of the media that the messages still hold."""
    changed, left = {}, ceil(sum(media.values()) * share)
    for index, count in sorted(media.items()):
        if (removed := min(count, left)) > 0:
            edit, left = edits.of(index), left - removed
            changed[index] = replace(edit, media_removed=edit.media_removed + removed)
    return changed
