"""What the engine is asked, as plain data."""

from typing import NamedTuple

from msgspec import Struct

from ctxbudget.core.conversation import Conversation


class ProviderRequest(NamedTuple):
    format: int | None  # None has it detected
    body: bytes

    @property
    def size(self) -> int:
        return len(self.body)


class ProviderResponse(NamedTuple):
    format: int
    body: bytes


class ProviderError(NamedTuple):
    status: int  # 0 if unknown
    body: bytes


class Query(Struct, frozen=True, kw_only=True):
    """A request that is about to be sent. The fields mean what they do in DecideRequest."""

    prompt: ProviderRequest | Conversation
    after_ticket: bytes = b""
    lesson: bytes = b""
    session_id: str = ""
    model: str = ""
    generation: int = 0
    policy: str = ""
    context_window: int | None = None
    max_output: int | None = None
    tool_reserve: int | None = None
    labels: dict[str, str] = {}
    host: str = ""
    compact_at_tokens: int | None = None
    will_fit: bool = False
    observe: bool = False
    # It is not in the request. It tells apart a session's parallel calls of the same size, so that
    # each has a reservation. It is 0 for a harness that decides by hand, which may ask many times.
    call_mark: int = 0
