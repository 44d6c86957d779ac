"""The readings of one usage report, and which of them the prediction supports.

Theory of operation. Each wire format says whether cached tokens are inside the input count or
beside it, and gateways get that wrong in every possible way. For a prompt of 62,000 tokens, of
which 60,000 were cached:

| Reading       | The format's own rule gives | So the prompt is          |
|---------------|-----------------------------|---------------------------|
| AS_DOCUMENTED | 62,000                      | that                      |
| BESIDE        | too little, by the cache    | that plus the cache       |
| TWICE         | 122,000                     | that less the cache       |
| LEFT_OUT      | 2,000, with no cache field  | unknown: it never anchors |

The readings lie far apart once much is cached, so the ticket's prediction tells them apart. The
reading that last won for this host and format stays until another is clearly nearer, which settles
the reports in which little is cached. A reading is a guess, so it may not add tokens beyond the
report's own total, and it serves the count of the context alone: the ledger never sees it.
"""

from dataclasses import replace

from ctxbudget.core.stored.state import LastRequest, Reading
from ctxbudget.core.stored.ticket import Ticket
from ctxbudget.core.usage import MAX_TOKENS, TokenUsage

# Another reading wins where it misses the prediction by under this share of the usual one's miss,
# and that miss is more than this share of the prediction.
CLEARLY_NEARER = 1 / 3
CLEAR_MISS = 0.15
# How closely a count must match the step's growth. One that only repeats the count before it is
# more likely a server's truncation, so it must match better.
GROWTH_MATCH, REPEAT_MATCH = 0.3, 0.12
CACHE_BLOCK = 128


def cached_tokens(usage: TokenUsage) -> int:
    return usage.cache_read_tokens + usage.cache_write_tokens


def choose(
    usage: TokenUsage, stated_total: int, ticket: Ticket, usual: Reading
) -> tuple[Reading, TokenUsage]:
    """The best reading of a report that has cached tokens, and the usage by that reading."""
    uncached, cached = usage.uncached_input_tokens, cached_tokens(usage)
    readings = {Reading.AS_DOCUMENTED: uncached}
    if not stated_total or usage.prompt_tokens + cached + usage.output_tokens <= stated_total:
        readings[Reading.BESIDE] = min(uncached + cached, MAX_TOKENS)
    # A cache counted in whole blocks may be a little larger than the prompt that it is part of.
    if uncached + CACHE_BLOCK >= cached:
        readings[Reading.TWICE] = max(0, uncached - cached)

    def miss(reading: Reading) -> int:
        return abs(readings[reading] + cached - ticket.tokens)

    chosen = usual if usual in readings else Reading.AS_DOCUMENTED
    nearest = min(readings, key=miss)
    clear_miss = CLEAR_MISS * ticket.tokens
    if chosen is Reading.AS_DOCUMENTED:
        # A miss that the prediction's own roughness explains says nothing against the format.
        clear_miss = max(clear_miss, ticket.upper_bound - ticket.tokens)
    if miss(chosen) > clear_miss and miss(nearest) < CLEARLY_NEARER * miss(chosen):
        chosen = nearest
    # A wrong reading can make the prediction that then supports it, so the content has a veto.
    off = {each: abs(readings[each] + cached - ticket.local) for each in readings}
    if (
        off[Reading.AS_DOCUMENTED] <= CLEARLY_NEARER * off[chosen]
        and cached > CLEAR_MISS * ticket.local
    ):
        chosen = Reading.AS_DOCUMENTED
    if chosen is Reading.AS_DOCUMENTED:
        return chosen, usage
    return chosen, replace(usage, uncached_input_tokens=readings[chosen])


def growth_since(last: LastRequest | None, ticket: Ticket) -> int:
    same_history = last is not None and last.generation == ticket.generation
    return max(0, ticket.local - last.local) if last and same_history else 0


def follows_total(ticket: Ticket, reported: int, last: LastRequest | None) -> bool:
    """Whether the count is the last one plus this prompt, as a harness's running total is."""
    excess = reported - ticket.tokens
    if last is None or excess <= max(ticket.upper_bound - ticket.tokens, 2 * CACHE_BLOCK):
        return False
    return abs(excess - last.reported) <= REPEAT_MATCH * last.reported


def follows_growth(ticket: Ticket, reported: int, last: LastRequest | None) -> bool:
    """Whether the count is that of what the step added, and not that of the prompt."""
    if last is None or last.generation != ticket.generation or ticket.local < last.local:
        return False
    growth = (ticket.local - last.local) * ticket.ratio
    match = REPEAT_MATCH if abs(reported - last.reported) <= 1 else GROWTH_MATCH
    # The server may have cached its own last reply as well.
    least, most = (growth - last.output) * (1 - match), growth * (1 + match)
    if not least - CACHE_BLOCK <= reported <= most + CACHE_BLOCK:
        return False
    # A step whose own price is unsure, such as a document, can explain the shortfall as well.
    unsure = ticket.upper_bound - ticket.tokens
    return ticket.tokens - reported > max(2 * abs(reported - growth), 2 * CACHE_BLOCK, unsure)
