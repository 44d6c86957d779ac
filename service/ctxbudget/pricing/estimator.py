"""What every estimator does. A piece's price depends on nothing outside it, so it can be cached;
whatever depends on its neighbours is left to the fold."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.conversation import (
    Block,
    Caveat,
    FormatId,
    Media,
    MediaKind,
    Message,
    Mode,
    Opaque,
    Reasoning,
    Role,
    Setting,
    Slot,
    Tie,
    ToolCall,
    ToolResult,
)
from ctxbudget.models.families import Replay
from ctxbudget.models.profile import ModelProfile
from ctxbudget.pricing.caveats import caveats_of
from ctxbudget.pricing.deferred_tools import DeferredTools
from ctxbudget.pricing.effort import checkpoint
from ctxbudget.pricing.links import Links, split_links
from ctxbudget.pricing.media import price_media
from ctxbudget.pricing.running_totals import RunningTotals, SettingPrice

_NO_SPEECH = (ToolResult, Tie)
_MEDIA_CAVEATS = {"remote": Caveat.REMOTE_MEDIA, "unreadable": Caveat.UNREADABLE_MEDIA}
# An allowance beside whatever the estimator makes of an encrypted payload.
_SEALED_CHARACTERS_PER_TOKEN = 10


class TotalsRules(NamedTuple):
    margin_share: float
    margin_floor: int = 0
    replay: Replay = Replay.ALL
    turn_tokens: int = 0  # paid where the role changes, so that merged neighbours pay once
    real_tokenizer: bool = False


class MessagePrice(Struct, frozen=True, gc=False):
    """The cache holds these by the hundred thousand, so the collector must not scan them."""

    role: Role
    content: int = 0
    traffic: int = 0
    media: int = 0
    reasoning: int = 0
    calls: tuple[str, ...] = ()
    results: tuple[tuple[str, int], ...] = ()
    fragment: bool = False
    opens_turn: bool = False  # the user speaks, which ends a tool loop
    counted: bool = False  # by the caller
    media_margin: int = 0
    unseen: int = 0
    caveats: int = 0
    cites: bool = False
    batched: int = 0  # more traffic, where it answers one of several parallel calls
    images: int = 0
    media_bytes: int = 0
    size_bytes: int = 0
    signed_thinking: bool = False
    approximated: int = 0  # see `Totals`
    id: str = ""
    links: Links | None = None


class FieldPrice(NamedTuple):
    """The price of one top-level field of a request."""

    slots: dict[int, SettingPrice]
    deferred: DeferredTools | None = None


def merge_setting(slots: dict[int, SettingPrice], slot: int, price: SettingPrice) -> None:
    """Where two fields of one request fill a slot, their content adds up. Else the later wins."""
    earlier = slots.get(slot)
    if earlier and (earlier.tokens or earlier.caveats):
        price = SettingPrice(
            mode=max(earlier.mode, price.mode),
            tokens=earlier.tokens + price.tokens,
            unseen=earlier.unseen + price.unseen,
            caveats=earlier.caveats | price.caveats,
        )
    slots[slot] = price


Settings = Mapping[int, SettingPrice]
ABSENT = SettingPrice(Mode.UNSET)


def mode_of(settings: Settings, slot: Slot) -> int:
    return settings.get(slot, ABSENT).mode


class Outline(NamedTuple):
    """What decides the frame and the preambles of a prompt."""

    settings: Settings
    leads_with_system: bool
    cites: bool


class PriceBuilder(Struct):
    """Gathers the price of one piece."""

    model: ModelProfile
    format: FormatId
    media_detail: str = ""
    content: float = 0
    traffic: float = 0
    reasoning: float = 0
    media: int = 0
    media_margin: int = 0
    unseen: int = 0
    caveats: int = 0
    results: tuple[tuple[str, int], ...] = ()
    cites: bool = False
    batched: float = 0
    approximated: float = 0
    script_margin: float = 0

    def add_media(self, media: Media) -> None:
        if self.media_detail and not media.detail:
            media = replace(media, detail=self.media_detail)
        price = price_media(media, self.model, self.format)
        self.media += price.tokens
        self.media_margin += price.margin
        self.unseen += price.unseen
        self.caveats |= int(_MEDIA_CAVEATS.get(price.problem, 0))

    def note(self, block: Opaque) -> None:
        self.caveats |= int(block.caveat)
        encoded = block.encrypted_length + block.hidden_length
        self.unseen += encoded // _SEALED_CHARACTERS_PER_TOKEN
        self.traffic += block.known_tokens


class Estimator(ABC):
    def __init__(self, name: str, model: ModelProfile) -> None:
        self.name = name
        self.model = model
        self.caveats = caveats_of(model)

    @abstractmethod
    def rules(self, format: FormatId) -> TotalsRules: ...

    def frame(self, format: FormatId, outline: Outline) -> tuple[int, int]:
        """What the provider wraps around the prompt: tokens under `system` and `tool_schemas`."""
        return 0, 0

    def in_context(self, prices: list[MessagePrice], state: RunningTotals) -> list[MessagePrice]:
        """The prices with what each costs only for following the message before it."""
        return prices

    @abstractmethod
    def _add_message(self, message: Message, builder: PriceBuilder) -> None: ...

    @abstractmethod
    def _add_setting(self, setting: Setting, builder: PriceBuilder) -> None: ...

    def price_message(
        self, message: Message, format: FormatId, media_detail: str, size_bytes: int = 0
    ) -> MessagePrice:
        builder = PriceBuilder(self.model, format, media_detail)
        shown, links = split_links(message)
        if message.tokens is None:
            self._add_message(shown, builder)
        else:
            _add_counted(shown, message.tokens, builder)
        images, media_bytes, signed_thinking = _attachments(message.blocks)
        return MessagePrice(
            role=message.role,
            content=max(round(builder.content), 0),
            traffic=max(round(builder.traffic), 0),
            media=builder.media,
            reasoning=max(round(builder.reasoning), 0),
            calls=tuple([block.id for block in message.blocks if type(block) is ToolCall]),
            results=builder.results,
            fragment=message.fragment,
            opens_turn=opens_turn(message),
            counted=message.tokens is not None,
            id=message.id,
            links=links,
            media_margin=builder.media_margin + round(builder.script_margin),
            approximated=round(builder.approximated),
            unseen=builder.unseen,
            caveats=builder.caveats,
            cites=builder.cites,
            batched=max(round(builder.batched), 0),
            images=images,
            media_bytes=media_bytes,
            size_bytes=size_bytes,
            signed_thinking=signed_thinking,
        )

    def price_field(self, settings: Iterable[Setting], format: FormatId) -> FieldPrice:
        slots: dict[int, SettingPrice] = {}
        deferred = {}
        for setting in settings:
            if setting.blocks:  # a marker means nothing outside the history
                shown, _ = split_links(Message(Role.SYSTEM, setting.blocks))
                setting = replace(setting, blocks=shown.blocks)
            merge_setting(slots, int(setting.slot), self.price_setting(setting, format))
            for tool in setting.tools:
                if tool.deferred:
                    checkpoint()
                    loaded = Setting(Slot.TOOLS, tools=(replace(tool, deferred=False),))
                    deferred[tool.name] = self.price_setting(loaded, format).tokens
        return FieldPrice(slots, DeferredTools.of(deferred) if deferred else None)

    def price_setting(self, setting: Setting, format: FormatId) -> SettingPrice:
        builder = PriceBuilder(self.model, format)
        self._add_setting(setting, builder)
        tokens = round(builder.content + builder.traffic + builder.reasoning) + builder.media
        return SettingPrice(int(setting.mode), max(tokens, 0), builder.unseen, builder.caveats)


def _attachments(blocks: Iterable[Block]) -> tuple[int, int, bool]:
    """The number of images, the bytes of inline media, and whether any reasoning is signed."""
    images, media_bytes, signed = 0, 0, False
    for block in blocks:
        if type(block) is Media:
            images += block.kind is MediaKind.IMAGE
            media_bytes += len(block.data or "")
        elif type(block) is Reasoning:
            signed = signed or block.encrypted_length > 0
        elif type(block) is ToolResult:
            inner_images, inner_bytes, _ = _attachments(block.blocks)
            images, media_bytes = images + inner_images, media_bytes + inner_bytes
    return images, media_bytes, signed


def opens_turn(message: Message) -> bool:
    if message.role is not Role.USER:
        return False
    return not message.blocks or any(type(block) not in _NO_SPEECH for block in message.blocks)


def _add_counted(message: Message, tokens: int, builder: PriceBuilder) -> None:
    answered = [block.call_id for block in message.blocks if isinstance(block, ToolResult)]
    builder.results = tuple((call_id, tokens // len(answered)) for call_id in answered)
    if answered or message.role is Role.TOOL:
        builder.traffic = tokens
    else:
        builder.content = tokens
