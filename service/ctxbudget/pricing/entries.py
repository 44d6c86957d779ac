"""Each message of a prompt as the planner sees it: what it costs there, and what holds it."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxbudget.core.conversation import Role
from ctxbudget.core.priced import PricedMessage
from ctxbudget.pricing.estimator import MessagePrice
from ctxbudget.pricing.ties import Ties


def list_entries(
    prices: Sequence[MessagePrice], added: list[int], keeps_past_reasoning: bool
) -> list[PricedMessage]:
    """`added` is what the fold returned for these prices."""
    turns = (index for index, price in enumerate(prices) if price.opens_turn)
    replayed_from = 0 if keeps_past_reasoning else max(turns, default=0)
    entries = [
        PricedMessage(
            role=price.role,
            tokens=added[index] + (price.reasoning if index >= replayed_from else 0),
            calls=price.calls,
            results=price.results,
            fragment=price.fragment,
            images=price.images,
            media_bytes=price.media_bytes,
            size_bytes=price.size_bytes,
            signed_thinking=price.signed_thinking,
        )
        for index, price in enumerate(prices)
    ]
    if any(price.links for price in prices):
        _apply_links(entries, prices)
    return entries


def _apply_links(entries: list[PricedMessage], prices: Sequence[MessagePrice]) -> None:
    linked = [(index, price.links) for index, price in enumerate(prices) if price.links]
    leading = next((i for i, e in enumerate(entries) if e.role is not Role.SYSTEM), len(entries))
    read_from = max((index for index, links in linked if links.compacts), default=0)
    last_user = max((i for i, e in enumerate(entries) if e.role is Role.USER), default=0)
    by_code = {call for _, links in linked for call in links.calls_by_code}
    ties = Ties(prices, read_from)

    for index, links in linked:
        if links.passing and index > max(leading, last_user):
            tokens = entries[index].tokens + prices[index].content
            entries[index] = replace(entries[index], tokens=tokens)
    for index, entry in enumerate(entries):
        if leading <= index < read_from:
            entries[index] = replace(
                entry, tokens=0, results=[(call, 0) for call, _ in entry.results], superseded=True
            )
        elif any(call in by_code for call, _ in entry.results):
            results = [(call, 0 if call in by_code else size) for call, size in entry.results]
            entries[index] = replace(entry, results=results)
    for index, last in ties.reach.items():
        entries[index] = replace(entries[index], tied_ahead=last - index)
    for index in ties.pinned:
        entries[index] = replace(entries[index], pinned=True)
