"""The ticket: one priced request, carried by the caller.

It comes back untrusted. The checksum catches damage, not forgery: a forged ticket can only mislead
its own tenant, who could as well report false usage. Fields follow the rule in `state`.
"""

from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta

from ctxbudget.core.errors import InvalidInputError, StaleTicketError
from ctxbudget.core.stored.envelope import LaterFormatError, UnreadableError, unwrap
from ctxbudget.core.stored.state import AnchorKey, HostKey, Record, Source
from ctxbudget.core.usage import Count

MAX_TICKET_BYTES = 4096

Stamp = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Label = Annotated[str, Meta(max_length=64)]
Name = Annotated[str, Meta(max_length=512)]


class Outlook(Record, frozen=True):
    """What Fit leaves for the appended Decides that follow, which say when it is needed again."""

    STEPS_KEPT: ClassVar[int] = 5

    steps: Annotated[tuple[Count, ...], Meta(max_length=5)] = ()  # the local tokens that each added
    prepares: bool = False  # the caller would run a summary in the background, and has none
    quiet_messages: Count = 0  # for so many more, only a request that cannot be sent needs Fit
    is_cut: bool = False  # the body is not the whole history
    held_free: Count = 0  # the next cut will come this many tokens below the limit


class Ticket(Record, frozen=True):
    session: Annotated[bytes, Meta(max_length=16)]  # a digest of the tenant and session id
    model: Name
    spelling: Name  # the model as the caller named it
    generation: Annotated[int, Meta(ge=0)]
    estimator: Name
    version: Stamp | None  # of the session when it was read; None if the store was away
    issued_ns: Stamp
    local: Count
    unseen: Count
    tokens: Count
    upper_bound: Count
    source: Source
    ratio: Annotated[float, Meta(ge=0.2, le=2.0)]
    declared_window: Count
    window: Count
    max_output: Count | None
    compacted_to: Count
    managed: bool
    plausibility: bool
    calibration: bool
    chainable: bool  # the provider can hold this history for the next request
    pricing_state: Annotated[bytes, Meta(max_length=1024)]
    host: Name = ""
    granted_output: Count | None = None  # `max_output`, as the verdict lowered it
    usable: Count = 0  # as in `Budget`
    body_bytes: Count = 0
    images: Count = 0
    approximated: Count = 0
    has_user_turn: bool = True
    has_tools: bool = False
    chain_name: Count = 0  # see `Chain`
    window_is_guess: bool = False  # as in `Window`
    # A mark of the conversation's first user message, which tells whether two sessions may be one
    # conversation. 0 if it is unknown.
    opening: Annotated[int, Meta(ge=0, lt=2**16)] = 0
    # Those that the ledger keeps.
    labels: Annotated[dict[Label, Label], Meta(max_length=8)] = msgspec.field(default_factory=dict)
    past_cap: bool = False  # its session came after the tenant's `max_sessions`
    outlook: Outlook | None = None  # set with `will_fit`
    call_mark: Count = 0  # as in `Query`
    answers: Count = 1  # as in `Prompt`

    @property
    def key(self) -> AnchorKey:
        return AnchorKey(self.model, self.generation, self.estimator)

    def may_have_limit(self, tokens: int) -> bool:
        """Whether the window leaves room for a limit this high. A guessed window rules out none."""
        return self.window_is_guess or tokens <= self.window

    @property
    def host_key(self) -> HostKey:
        return HostKey(self.model, self.host, self.declared_window)


_DECODER = msgspec.msgpack.Decoder(Ticket)


def open_ticket(ticket_bytes: bytes, field: str, session: bytes | None = None) -> Ticket:
    """Errors name `field`. With `session`, a ticket of any other session is refused."""
    if not ticket_bytes:
        raise InvalidInputError(field, "missing; send the ticket that Decide returned")
    try:
        ticket = unwrap(ticket_bytes[:MAX_TICKET_BYTES], _DECODER)
    except LaterFormatError:
        raise StaleTicketError(f"{field}: issued by a later release of the service") from None
    except UnreadableError:
        cause = "garbled; send the bytes that Decide returned, unchanged"
        raise InvalidInputError(field, cause) from None
    if session and ticket.session != session:
        raise InvalidInputError(field, "issued for another session")
    return ticket
