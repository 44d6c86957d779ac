"""A prompt cut into pieces that can be hashed now and parsed only if their price is not known."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from msgspec import Raw

from ctxbudget.core.conversation import FormatId, Message, Setting, Slot
from ctxbudget.core.priced import PricedMessage

BODY_FIELD = "prompt.provider_request.body"


class Prompt(ABC):
    format: FormatId
    # Equal bytes parse to equal results.
    messages: Sequence[bytes | Raw]
    settings: Mapping[str, bytes]

    model: str = ""
    max_output_tokens: int | None = None
    thinking_budget: int | None = None
    answers: int | None = None  # how many the model is to write, each up to the output limit
    context_window: int | None = None  # where the request sets one, as Ollama's `num_ctx` does
    chained: bool = False  # the history lives at the provider
    chain_id: str = ""  # the response or conversation that it continues
    chains_by_response: bool = True  # else by a conversation, whose id stays the same
    chain_keeps: frozenset[Slot] = frozenset()  # the settings that live there with it
    chainable: bool = False  # the provider can hold this history for the next request
    media_detail: str = ""  # the resolution of media that state none of their own

    @property
    def message_count(self) -> int:
        return len(self.messages)

    @abstractmethod
    def parse_message(self, index: int) -> Message: ...

    @abstractmethod
    def parse_setting(self, key: str) -> Sequence[Setting]: ...

    def pair_results(self, messages: list[PricedMessage]) -> list[PricedMessage]:
        """Gives each result the id of its call, where ids alone do not pair them."""
        return messages

    @abstractmethod
    def check_whole(self) -> None:
        """Refuses a prompt that makes sense only as an addition to another."""
