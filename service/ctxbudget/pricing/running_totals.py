"""The state of the fold (see `fold`), and its form inside a ticket.

It holds plain sums. Whatever a later setting may change (the frame, which reasoning counts) is
applied only when totals are taken.
"""

from typing import Annotated, Any, Final, Literal, NamedTuple

import msgspec

from ctxbudget.core.conversation import Mode, Role, Slot
from ctxbudget.core.errors import InvalidInputError, StaleTicketError
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.pricing.caveats import ALL_CAVEATS
from ctxbudget.pricing.deferred_tools import DeferredTools

# Above the sum of the most messages at the largest count, and far below what msgpack can hold.
_MAX_SUM = 2**56
_MAX_STATE_BYTES = 512
VERSION: Final = 2
_Sum = Annotated[int, msgspec.Meta(ge=0, le=_MAX_SUM)]


class SettingPrice(NamedTuple):
    mode: int
    tokens: int = 0
    unseen: int = 0
    caveats: int = 0


class RunningTotals(msgspec.Struct, array_like=True):
    version: Literal[2]
    format: Annotated[int, msgspec.Meta(ge=0, le=255)]
    media_detail: Annotated[str, msgspec.Meta(pattern="^(low|medium|high|)$")]
    settings: dict[int, SettingPrice]

    system: _Sum = 0  # system messages, wherever they stand
    conversation: _Sum = 0
    traffic: _Sum = 0
    media: _Sum = 0
    past_reasoning: _Sum = 0  # from before the last user turn
    turn_reasoning: _Sum = 0

    leading: _Sum = 0  # the system messages that come first
    tail: _Sum = 0  # without its reasoning
    tail_past_reasoning: _Sum = 0
    tail_turn_reasoning: _Sum = 0

    counted: _Sum = 0  # by the caller
    media_margin: _Sum = 0
    unseen: _Sum = 0
    caveats: Annotated[int, msgspec.Meta(ge=0, le=ALL_CAVEATS)] = 0
    estimated: bool = False  # some message was not counted by the caller
    cites: bool = False

    # The last message; none while there are only leading system messages.
    last_role: Role | None = None
    last_calls: bool = False
    last_fragment: bool = False
    in_batch: bool = False  # tool messages from here on answer parallel calls

    images: _Sum = 0
    message_bytes: _Sum = 0
    setting_bytes: dict[int, _Sum] = {}  # by the first slot that each top-level field fills
    approximated: _Sum = 0
    last_opens_turn: bool = False
    has_user_turn: bool = True
    passing: _Sum = 0  # system messages that are shown only until the next user message
    calls_by_code: bytes = b""  # digests of those in the last assistant message
    deferred: DeferredTools | None = None
    context_window: Annotated[int, msgspec.Meta(ge=1, le=MAX_TOKENS)] | None = None

    def copy(self) -> "RunningTotals":
        return msgspec.structs.replace(
            self, settings=dict(self.settings), setting_bytes=dict(self.setting_bytes)
        )


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(RunningTotals).decode


class _Versioned(msgspec.Struct, array_like=True):
    """What the states of all releases begin with."""

    version: int


_decode_version = msgspec.msgpack.Decoder(_Versioned).decode


def encode_state(state: RunningTotals) -> bytes:
    """As a ticket carries it."""
    data = _encode(state)
    if len(data) > _MAX_STATE_BYTES:  # only with nearly every setting in use at once
        data = _encode(msgspec.structs.replace(state, deferred=None, setting_bytes={}))
    return data


def decode_state(data: bytes) -> RunningTotals:
    """Reads a state that came back in a ticket, and so may be anything."""
    try:
        version = _decode_version(data).version
        if version > VERSION:
            raise StaleTicketError(
                "prompt.after_ticket: issued by a later release; resend the whole prompt"
            )
        if len(data) <= _MAX_STATE_BYTES:
            if version == 1:
                data = _encode(_from_version_1(msgspec.msgpack.decode(data)))
            if _is_sound(state := _decode(data)):
                return state
    except (ValueError, TypeError, LookupError, RecursionError, msgspec.MsgspecError):
        pass
    raise InvalidInputError("prompt.after_ticket", "is damaged")


def _from_version_1(fields: list[Any]) -> list[Any]:
    """That version may hold part of its caveats and settings in two fields of their own."""
    settings, caveats, apart = 3, 17, slice(30, 32)
    more_caveats, more_settings = fields[apart] or (0, {})
    fields[caveats] |= more_caveats
    fields[settings] |= more_settings
    del fields[apart]
    return [VERSION, *fields[1:]]


def _is_sound(state: RunningTotals) -> bool:
    for slot, (mode, tokens, unseen, caveats) in state.settings.items():
        if not (
            0 <= slot < len(Slot)
            and Mode.UNSET <= mode <= Mode.NAMED
            and 0 <= tokens <= _MAX_SUM
            and 0 <= unseen <= _MAX_SUM
            and 0 <= caveats <= ALL_CAVEATS
        ):
            return False
    messages = state.system + state.conversation + state.traffic + state.media
    return (
        state.leading + state.tail <= messages
        and state.counted + state.media <= messages
        and state.tail_past_reasoning <= state.past_reasoning
        and state.tail_turn_reasoning <= state.turn_reasoning
    )
