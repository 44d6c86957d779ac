"""What a wire format must provide, and the registry of those that do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from ctxbudget.core.conversation import FormatId, Message, Setting, Slot
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.usage import Report
from ctxbudget.formats.editing import Editor
from ctxbudget.jsontext.shape import Object

Path = tuple[str, ...]
# It gets an object that holds one top-level field, and that field's key.
SettingReader = Callable[[Object, str], Iterable[Setting]]


class UsageReader(Protocol):
    """Reads the usage out of a response. A format's `usage` module is one."""

    NAME: str
    USAGE_KEYS: frozenset[str]  # keys of a usage object that point to this format

    def is_envelope(self, event: Object) -> bool: ...

    def read(self, events: list[Object]) -> Report: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class WireFormat:
    """All that the service knows of one provider API."""

    id: FormatId
    usage: UsageReader
    messages_key: str
    read_message: Callable[[object], Message]
    # The readers of the other top-level fields that a model is shown, by key.
    settings: Mapping[str, SettingReader]
    # Top-level fields that cost nothing, however large. Any other large one is counted.
    free_keys: frozenset[str] = frozenset()
    # Fields that give the host a chat template, or any variables for it.
    template_keys: frozenset[str] = frozenset()
    # Top-level keys that point to this format. A format that would leave one unread refuses it.
    body_signs: frozenset[str] = frozenset()
    # Keys and type names inside messages and tools that no other format has.
    inner_signs: frozenset[str] = frozenset()
    # A body that fits several formats is taken as this one if its model's name holds this word.
    home_of: str = ""
    # Where each value may stand in a body. The first path that leads to a value wins.
    max_output_paths: tuple[Path, ...] = ()
    answer_count_paths: tuple[Path, ...] = ()
    thinking_budget_paths: tuple[Path, ...] = ()
    media_detail_paths: tuple[Path, ...] = ()
    model_paths: tuple[Path, ...] = (("model",),)
    context_window_paths: tuple[Path, ...] = ()
    # A value at one of these says that the history lives at the provider.
    chain_paths: tuple[Path, ...] = ()
    # The key without which the provider keeps no history. With none, it always may.
    chain_opt_in: str = ""
    # The settings that the provider keeps with the history. A chained request resends the others.
    chain_keeps: frozenset[Slot] = frozenset()
    # Keys of a prompt that is stored at the provider, and may stand in for the messages.
    stored_prompt_keys: frozenset[str] = frozenset()
    # Whether one string or object may stand for the whole message array.
    lone_message: bool = False
    # Fit needs one. A format without it can only be measured.
    editor: Editor | None = None
    # Gives each result the id of its call, where ids alone do not pair them.
    pair_results: Callable[[list[PricedMessage]], list[PricedMessage]] = list

    @property
    def name(self) -> str:
        """As on the command line and in logs, such as "openai-chat"."""
        return self.id.name.lower().replace("_", "-")


REGISTERED: dict[int, WireFormat] = {}


def register(wire_format: WireFormat) -> None:
    """Make a format known. Where detection finds a tie, the one registered first wins."""
    REGISTERED[wire_format.id] = wire_format


def by_name() -> dict[str, WireFormat]:
    return {each.name: each for each in REGISTERED.values()}


def by_id(number: int, field: str) -> WireFormat:
    """Raises InvalidInputError, naming `field`, for a number that no format has."""
    if number not in REGISTERED:
        names = ", ".join(f"FORMAT_{each.id.name}" for each in REGISTERED.values())
        raise InvalidInputError(field, f"unset or unknown; use one of {names}")
    return REGISTERED[number]
