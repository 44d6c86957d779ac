"""Prices prompts, paying for each distinct message once."""

import secrets
from bisect import bisect_left
from dataclasses import dataclass
from typing import cast

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from ctxbudget.core.conversation import Caveat, Mode, Slot
from ctxbudget.core.errors import StaleTicketError
from ctxbudget.core.priced import PricedMessage, Totals
from ctxbudget.core.prompt import Prompt
from ctxbudget.pricing.cache import Price, TenantCache, price_bytes
from ctxbudget.pricing.effort import checkpoint
from ctxbudget.pricing.entries import list_entries
from ctxbudget.pricing.estimator import (
    Estimator,
    FieldPrice,
    MessagePrice,
    merge_setting,
)
from ctxbudget.pricing.fold import fold
from ctxbudget.pricing.running_totals import (
    VERSION,
    RunningTotals,
    SettingPrice,
    decode_state,
    encode_state,
)
from ctxbudget.pricing.totals import (
    keeps_past_reasoning,
    take_totals,
)

_UNSEEN_HISTORY = SettingPrice(int(Mode.ON), caveats=int(Caveat.SERVER_STATE))


@dataclass(slots=True, kw_only=True)
class Priced:
    prompt: Prompt
    totals: Totals
    state: bytes  # the `base` of a prompt that is appended to this one
    context_window: int | None  # set by this prompt, or by one that it was appended to
    cache_hits: int
    cache_misses: int
    prices: list[MessagePrice]  # of this prompt's own messages
    _added: list[int]
    _keeps_past_reasoning: bool

    def entries(self) -> list[PricedMessage]:
        """One for each of this prompt's own messages."""
        entries = list_entries(self.prices, self._added, self._keeps_past_reasoning)
        return self.prompt.pair_results(entries)


class Meter:
    """Safe to share between threads."""

    def __init__(self, cache_bytes: int) -> None:
        self._cache = TenantCache(cache_bytes, price_bytes)
        # xxh3 is no cryptographic hash; an unknown seed keeps collisions from being prepared.
        self._secret = secrets.randbits(64)

    @property
    def cached_bytes(self) -> int:
        return self._cache.bytes

    def start(
        self, tenant: str, estimator: Estimator, prompt: Prompt, base: bytes | None = None
    ) -> "Job":
        """Hashes the prompt and looks up its prices. With `base`, it holds only what was added."""
        state = _starting_state(prompt, base)
        model = estimator.model
        scope = (estimator.name, model.name, model.family, int(prompt.format), state.media_detail)
        seed = xxh3_64_intdigest(ascii(scope).encode(), self._secret)
        keys = [xxh3_128_digest(message, seed) for message in prompt.messages]
        keys += [xxh3_128_digest(raw, seed) + key.encode() for key, raw in prompt.settings.items()]
        return Job(self._cache, tenant, estimator, prompt, state, keys)


def _starting_state(prompt: Prompt, base: bytes | None) -> RunningTotals:
    if base is None:
        prompt.check_whole()
        state = RunningTotals(VERSION, prompt.format, prompt.media_detail, {}, has_user_turn=False)
        state.context_window = prompt.context_window
        if prompt.chained:
            state.settings[int(Slot.STORED_HISTORY)] = _UNSEEN_HISTORY
        return state

    state = decode_state(base)
    if prompt.format != state.format:
        raise StaleTicketError(
            f"the ticket is for a prompt in another format than {prompt.format.name}"
        )
    if prompt.media_detail and prompt.media_detail != state.media_detail:
        if state.media:
            raise StaleTicketError("a new media resolution changes the price of earlier media")
        state.media_detail = prompt.media_detail
    state.context_window = prompt.context_window or state.context_window
    if prompt.chained:
        # It is a whole request but for its history, so a setting that it omits is gone.
        kept = prompt.chain_keeps
        state.settings = {slot: price for slot, price in state.settings.items() if slot in kept}
        state.message_bytes, state.setting_bytes = 0, {}
    return state


def _apply_fields(state: RunningTotals, prompt: Prompt, fields: list[FieldPrice]) -> None:
    """The prompt's settings replace those of the prompt that it is appended to."""
    slots: dict[int, SettingPrice] = {}
    sizes: dict[int, int] = {}
    deferred = None
    for field, sent in zip(fields, prompt.settings.values(), strict=True):
        for slot, price in field.slots.items():
            merge_setting(slots, slot, price)
        if field.slots:
            first = min(field.slots)
            sizes[first] = sizes.get(first, 0) + len(sent)
        deferred = field.deferred or deferred
    if prompt.chained:
        # Harnesses send a stub of the system prompt beside the one that the provider holds.
        for slot in prompt.chain_keeps & slots.keys() & state.settings.keys():
            if slots[slot].tokens < state.settings[slot].tokens:
                del slots[slot]
    if Slot.TOOLS in slots:
        state.deferred = deferred
    state.settings.update(slots)
    state.setting_bytes.update(sizes)


class Job:
    """The rest of pricing one prompt. `work` is how many bytes are left to parse and tokenize."""

    def __init__(
        self,
        cache: TenantCache[Price],
        tenant: str,
        estimator: Estimator,
        prompt: Prompt,
        state: RunningTotals,
        keys: list[bytes],
    ) -> None:
        self._cache = cache
        self._tenant = tenant
        self._estimator = estimator
        self._prompt = prompt
        self._state = state
        self._keys = keys
        # The messages, then the settings.
        self._prices = cache.look_up(tenant, keys)
        self._missing = [index for index, price in enumerate(self._prices) if price is None]
        pieces = [*prompt.messages, *prompt.settings.values()]
        self.work = sum([len(pieces[index]) for index in self._missing])

    def run(self) -> Priced:
        count = self._prompt.message_count
        misses = self._price_missing() if self._missing else 0
        state = self._state.copy()
        if self._prompt.settings:
            _apply_fields(state, self._prompt, cast("list[FieldPrice]", self._prices[count:]))
        prices = cast("list[MessagePrice]", self._prices[:count])
        prices = self._estimator.in_context(prices, state)
        rules = self._estimator.rules(self._prompt.format)
        added = fold(state, prices, rules.turn_tokens)
        return Priced(
            prompt=self._prompt,
            totals=take_totals(state, self._estimator, self._prompt.format),
            state=encode_state(state),
            context_window=state.context_window,
            cache_hits=count - misses,
            cache_misses=misses,
            prices=prices,
            _added=added,
            _keeps_past_reasoning=keeps_past_reasoning(rules.replay, state.settings),
        )

    def _price_missing(self) -> int:
        """Returns how many of the missing pieces were messages. It resumes after a checkpoint."""
        found: dict[bytes, Price] = {}
        try:
            for index in self._missing:
                if self._prices[index] is None:
                    key = self._keys[index]
                    if key not in found:
                        checkpoint()
                        found[key] = self._price_piece(index)
                    self._prices[index] = found[key]
        finally:
            self._cache.store(self._tenant, found.items())
        return bisect_left(self._missing, self._prompt.message_count)

    def _price_piece(self, index: int) -> Price:
        prompt, estimator = self._prompt, self._estimator
        if index < prompt.message_count:
            return estimator.price_message(
                prompt.parse_message(index),
                prompt.format,
                self._state.media_detail,
                len(prompt.messages[index]),
            )
        key = list(prompt.settings)[index - prompt.message_count]
        return estimator.price_field(prompt.parse_setting(key), prompt.format)
