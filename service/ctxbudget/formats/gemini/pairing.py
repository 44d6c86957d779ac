"""Which call each result answers."""

from msgspec.structs import replace

from ctxbudget.core.priced import PricedMessage


def pair_by_position(entries: list[PricedMessage]) -> list[PricedMessage]:
    """Gemini's ids are optional on either side: a result that matches no call answers the first
    call that nothing else does."""
    waiting: list[str] = []
    paired = []
    for entry in entries:
        if entry.results:
            known, named = set(waiting), {call_id for call_id, _ in entry.results}
            spare = iter([call_id for call_id in waiting if call_id not in named])
            results = [
                (call_id if call_id in known else next(spare, call_id), tokens)
                for call_id, tokens in entry.results
            ]
            entry = replace(entry, results=tuple(results))
        waiting = list(entry.calls)
        paired.append(entry)
    return paired
