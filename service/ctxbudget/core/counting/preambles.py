"""What a host adds to every prompt, learned from the tenant's small first requests.

Some hosts put a system prompt of their own before ours, and some lay out tools more cheaply than we
price them. A small request shows that offset well and the ratio not at all, so these votes are kept
apart from those in `calibration`. A session's first count uses the offset that two agree on.
"""

from msgspec.structs import replace

from ctxbudget.core.counting.calibration import TELLING_SIZE
from ctxbudget.core.stored.state import Preamble, TenantModelState
from ctxbudget.core.stored.ticket import Ticket

MAX_PREAMBLES = 8
MAX_VOTES = 5
QUORUM = 2
AGREEMENT_TOKENS, AGREEMENT_SHARE = 8, 0.25


def _find(shared: TenantModelState, host: str, estimator: str, tools: bool) -> Preamble | None:
    for each in shared.preambles:
        if (each.host, each.estimator, each.has_tools) == (host, estimator, tools):
            return each
    return None


def _agree(offset: int, other: int) -> bool:
    return abs(other - offset) <= max(AGREEMENT_TOKENS, AGREEMENT_SHARE * abs(offset))


def _agreed(votes: tuple[int, ...]) -> int | None:
    middle = sorted(votes, key=abs)[(len(votes) - 1) // 2]
    return middle if sum(_agree(middle, vote) for vote in votes) >= QUORUM else None


def offset_of(shared: TenantModelState, host: str, estimator: str, *, has_tools: bool) -> int:
    """The tokens to add to a local estimate; negative where we overstate, and 0 if unknown."""
    found = _find(shared, host, estimator, has_tools)
    return (found and _agreed(found.votes)) or 0


def with_vote(shared: TenantModelState, ticket: Ticket, reported: int) -> TenantModelState:
    """Adds the first count of a session, if it is small and its body shows all that was sent."""
    unsure = ticket.managed or ticket.unseen or ticket.images or ticket.approximated
    if unsure or not ticket.calibration or max(ticket.local, reported // 2) >= TELLING_SIZE:
        return shared
    host, vote = ticket.host, reported - ticket.local
    old = _find(shared, host, ticket.estimator, ticket.has_tools)
    if old and (agreed := _agreed(old.votes)) is not None and _agree(agreed, vote):
        return shared  # a busy tenant's sessions need not all write it
    votes = (vote, *(old.votes if old else ()))[:MAX_VOTES]
    new = Preamble(host=host, estimator=ticket.estimator, has_tools=ticket.has_tools, votes=votes)
    others = (each for each in shared.preambles if each is not old)
    return replace(shared, preambles=(new, *others)[:MAX_PREAMBLES])
