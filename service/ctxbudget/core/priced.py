"""Local prices, as the rules see them. All counts are local tokens."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from ctxbudget.core.conversation import Role

# Reading a member off an enum is slow, and `opens_tail` sees every message of every call.
_ASSISTANT, _TOOL = Role.ASSISTANT, Role.TOOL


class Breakdown(NamedTuple):
    system: int = 0
    tool_schemas: int = 0
    conversation: int = 0
    tool_traffic: int = 0
    media: int = 0


class Notice(NamedTuple):
    """A warning for the caller. Its message never quotes the prompt."""

    code: str
    message: str


class Totals(NamedTuple):
    """A whole prompt's price: the same whether it came in one piece or appended to a ticket."""

    breakdown: Breakdown
    # The system prompt, leading system messages, tools and preambles: what no cut removes.
    fixed: int
    # The messages from the last one that may open a kept history (see `opens_tail`).
    tail: int
    # How far above the price the true count may be without an anchor, 95 times in 100.
    # `unseen` is not part of it.
    margin: int
    # An allowance for what the provider counts and the body does not show.
    unseen: int = 0
    # The provider may drop or summarise history itself, so its count may fall.
    managed: bool = False
    notices: tuple[Notice, ...] = ()
    # Images in the messages, inline or remote, at any depth.
    images: int = 0
    # The messages and settings as sent. It leaves out a few dozen bytes, such as the model's name.
    body_bytes: int = 0
    # The part of the messages' price that is for other languages than English, under a tokenizer
    # that is only approximated. The truth can be several times as much.
    approximated: int = 0
    # Text was counted with the model's own tokenizer, so its price needs no ratio.
    real_tokenizer: bool = False
    # Some user message holds more than tool results.
    has_user_turn: bool = True

    @property
    def local(self) -> int:
        return sum(self.breakdown)


class PricedMessage(Struct, frozen=True, gc=False):
    """One element of the message array, as the compaction planner sees it."""

    role: Role
    tokens: int  # what it adds to this prompt's price
    calls: Sequence[str] = ()
    results: Sequence[tuple[str, int]] = ()  # call id, tokens
    # It cannot stand without the assistant item before it, or ends in reasoning that the next
    # item needs: formats that spread one assistant turn over several elements set this.
    fragment: bool = False
    images: int = 0  # inline or remote, at any depth
    media_bytes: int = 0  # the base64 of its inline media, which is part of `size_bytes`
    size_bytes: int = 0  # as sent
    signed_thinking: bool = False  # it holds reasoning with a signature or an encrypted copy
    # How many of the messages after it must stay with it, because they refer to one another by id:
    # no cut may fall among them. It reaches past the last message while a call is still running.
    tied_ahead: int = 0
    # It alone declares a tool that is still on offer, so it should outlast a compaction.
    pinned: bool = False
    # The provider no longer reads it, as it stands before the provider's own compaction block.
    superseded: bool = False


class Linked(Protocol):
    """What ties a message to its neighbours."""

    @property
    def role(self) -> Role: ...
    @property
    def calls(self) -> Sequence[str]: ...
    @property
    def results(self) -> Sequence[tuple[str, int]]: ...
    @property
    def fragment(self) -> bool: ...


def opens_tail(previous: Linked | None, entry: Linked) -> bool:
    """Whether the kept history may start at `entry`, judging by its neighbour alone."""
    if entry.role is _TOOL or entry.results:
        return False
    if previous is None:
        return True
    same_turn = previous.role is _ASSISTANT and entry.role is _ASSISTANT
    return not (previous.calls or (same_turn and (previous.fragment or entry.fragment)))
