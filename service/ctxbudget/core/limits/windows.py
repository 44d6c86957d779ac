"""The window that is left of the declared one, under the limits that were learned.

A limit lowers what was declared. It also raises what was only listed or guessed: a stated window
replaces the catalogue's, and any limit at all replaces a guess, even a limit that is a guess too.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxbudget.core.policy import Window, WindowSource
from ctxbudget.core.stored.state import Basis, Limit, LimitKind
from ctxbudget.core.usage import MAX_TOKENS

# A limit on the input alone says that the window is larger. By how much is unknown, so it is taken
# to hold as much output as the most generous models give.
LARGEST_OUTPUT = 128_000

_FIELDS = {
    LimitKind.WINDOW: "size",
    LimitKind.INPUT: "learned_input_cap",
    LimitKind.TRUNCATION: "truncates_at",
    LimitKind.OUTPUT: "output_cap",
    LimitKind.BODY_BYTES: "max_body_bytes",
    LimitKind.IMAGES: "max_images",
    LimitKind.SUMMARY_INPUT: "summary_limit",
    LimitKind.RATE_TIER: "allowance",
}


def learned_windows(declared: Window, limits: Sequence[Limit]) -> tuple[Window, Window]:
    """The window under all these limits, and the firm one, under those that may stop an agent."""
    firm = _with_room_for(declared, limits)
    stated = [
        each for each in limits if (each.kind, each.basis) == (LimitKind.WINDOW, Basis.STATED)
    ]
    # A window that somebody chose may be small on purpose, so it is only ever lowered.
    if stated and declared.source not in (WindowSource.REQUEST, WindowSource.CONFIG):
        firm = replace(firm, size=stated[0].value, source=WindowSource.LEARNED)
    soft = []
    for limit in limits:
        if limit.basis is not Basis.GUESSED and limit.kind is not LimitKind.TRUNCATION:
            firm = _lowered(firm, limit.kind, limit.value)
            continue
        soft.append(limit)
        if limit.streak and limit.kind in (LimitKind.BODY_BYTES, LimitKind.IMAGES):
            firm = _lowered(firm, limit.kind, max(1, limit.refused - 1))  # it has just been refused
    window = firm
    for limit in soft:
        window = _lowered(window, limit.kind, limit.value)
    return window, firm


def _with_room_for(declared: Window, limits: Sequence[Limit]) -> Window:
    """The declared window, with each of its guesses out of the way of what was learned."""
    window = declared
    for limit in limits:
        least = _least_window(limit)
        if declared.is_guess and least > window.size:
            window = replace(window, size=min(least, MAX_TOKENS))
        if declared.input_cap_is_guess and (limit.kind is LimitKind.INPUT or least > declared.size):
            window = replace(window, input_cap=None, input_cap_is_guess=False)
        if declared.output_cap_is_guess and limit.kind is LimitKind.OUTPUT:
            window = replace(window, output_cap=None, output_cap_is_guess=False)
    return window


def _least_window(limit: Limit) -> int:
    """The smallest window in which this limit is the one that binds."""
    if limit.kind in (LimitKind.INPUT, LimitKind.TRUNCATION):
        return limit.value + min(limit.value, LARGEST_OUTPUT)
    if limit.kind not in (LimitKind.WINDOW, LimitKind.RATE_TIER):
        return 0
    # A guess stops no request that is smaller than the one that was refused.
    return max(limit.value, limit.refused) if limit.basis is Basis.GUESSED else limit.value


def _lowered(window: Window, kind: LimitKind, value: int) -> Window:
    field = _FIELDS[kind]
    if value > (getattr(window, field) or value):
        return window
    source = WindowSource.LEARNED if kind is LimitKind.WINDOW else window.source
    return replace(window, source=source, **{field: value})
