"""What a model costs on a host, by the data that is bundled with `genai-prices`.

The library's own `calc_price` takes about as long as a whole report, and remembers every name that
it is asked about. So a model's rates are read from its data once, and applied by `Price`.
"""

from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from ctxbudget.core.spend.rates import Price, Rates
from ctxbudget.models.catalogue import lookup
from ctxbudget.models.hosts import maker_of, serving_host

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# Some prices change with the date or the time of day, but only on a quarter of an hour.
_NS_PER_QUARTER = 900 * 10**9
# Our names for hosts, where the library's differ.
_PROVIDER_IDS = {
    "amazon_nova": "aws",
    "bedrock": "aws",
    "bedrock_mantle": "aws",
    "fireworks_ai": "fireworks",
    "gemini": "google",
    "github_copilot": "github-copilot",
    "moonshot": "moonshotai",
    "together_ai": "together",
    "vertex_ai": "google",
    "xai": "x-ai",
}
_PER_MILLION = Rates._fields[: Rates._fields.index("request")]


@cache
def load_prices() -> "dict[str, Provider]":
    """Takes a third of a second and 30 MB, which a command that charges nothing is spared."""
    from genai_prices.data import providers

    return {provider.id: provider for provider in providers}


def list_price(
    spelling: str, host: str, at_ns: int, service_tier: str = "", speed: str = ""
) -> Price | None:
    """The host's price for the model, else its maker's. None where neither is known."""
    return _list_price(spelling, host, at_ns // _NS_PER_QUARTER, service_tier, speed)


@lru_cache(maxsize=4096)
def _list_price(spelling: str, host: str, quarter: int, tier: str, speed: str) -> Price | None:
    found = _find(spelling.lower(), host)
    if found is None:
        return None
    provider, model = found
    # A host that resells a model does not have its maker's service tiers.
    is_own = any(model is each for each in provider.models)
    context = {"service_tier": tier, "speed": speed} if is_own else None
    when = datetime.fromtimestamp(quarter * _NS_PER_QUARTER / 1e9, UTC)
    return _as_price(model.get_prices(when, context))


@lru_cache(maxsize=4096)
def _find(spelling: str, host: str) -> "tuple[Provider, ModelInfo] | None":
    providers, profile = load_prices(), lookup(spelling, host)
    everyone = list(providers.values())
    # As it was sent, without a gateway's route, without any prefix, and as the catalogue has it.
    names = (spelling, spelling.partition("/")[2], spelling.rpartition("/")[2], profile.name)
    names_to_try = [name for name in dict.fromkeys(names) if name]
    server, maker = serving_host(spelling, profile.host), maker_of(profile.family)
    sellers = [providers.get(_PROVIDER_IDS.get(name, name)) for name in (server, maker)]
    sellers += [
        each for each in everyone if each.model_match and each.model_match.is_match(profile.name)
    ]
    for provider in filter(None, sellers):
        for name in names_to_try:
            if model := provider.find_model(name, all_providers=everyone):
                return provider, model
    return None


def _as_price(listed: "ModelPrice") -> Price | None:
    figures = {name: getattr(listed, f"{name}_mtok") for name in _PER_MILLION}
    request, search = listed.requests_kcount, listed.web_searches_kcount
    if figures["input"] is None and figures["output"] is None and any(vars(listed).values()):
        return None  # it is sold by the hour or by the page
    starts = {tier.start for each in figures.values() for tier in getattr(each, "tiers", ())}

    def rates_above(start: int) -> Rates:
        rates = {name: _rate(each, start) for name, each in figures.items()}
        return Rates(
            input=rates.pop("input") or 0.0,
            output=rates.pop("output") or 0.0,
            request=(_rate(request, start) or 0.0) / 1000,
            web_search=(_rate(search, start) or 0.0) / 1000,
            **rates,
        )

    return Price(rates_above(-1), tuple((start, rates_above(start)) for start in sorted(starts)))


def _rate(listed: object, above_tokens: int) -> float | None:
    from genai_prices.types import TieredPrices

    if isinstance(listed, TieredPrices):
        reached = [tier.price for tier in listed.tiers if tier.start <= above_tokens]
        return float(reached[-1] if reached else listed.base)
    return None if listed is None else float(str(listed))
