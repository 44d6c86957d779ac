"""What one session learns of a host, for the tenant's other sessions.

One report may be a gateway's mistake, so it is only noted in the tenant's record, with the session
as its witness. It binds the others once a second session has met the same thing, unless the
two may be one conversation under two names. Guesses and the limits of a key's rate tier are never
shared, and one larger accepted request withdraws a limit that was.
"""

from msgspec.structs import replace

from ctxbudget.core.limits.ranges import is_current, size_in
from ctxbudget.core.stored.state import (
    HostEvidence,
    HostKey,
    Limit,
    Reading,
    SharedLimit,
    SharedReading,
    Sizes,
    TenantModelState,
)
from ctxbudget.core.stored.ticket import Ticket

WITNESSES_NEEDED = 2
MAX_SHARED = 16
MAX_OUTGROWN = 4
# Two sessions that observe one limit get slightly different numbers.
AGREEMENT = 0.01


def is_agreed(entry: SharedLimit | SharedReading) -> bool:
    return len(entry.witnesses) >= WITNESSES_NEEDED


def _needs(entry: SharedLimit | SharedReading, ticket: Ticket) -> bool:
    """Whether the entry lacks a witness, and this ticket's conversation is a new one."""
    same_opening = ticket.opening != 0 and ticket.opening == entry.opening
    return not (is_agreed(entry) or ticket.session in entry.witnesses or same_opening)


def agreed_limits(shared: TenantModelState, now_ns: int) -> list[SharedLimit]:
    return [each for each in shared.limits if is_agreed(each) and is_current(each.limit, now_ns)]


def binding(shared: TenantModelState, evidence: HostEvidence, now_ns: int) -> list[Limit]:
    """The tenant's limits that hold for the session with this evidence."""
    if not shared.limits:
        return []
    return [
        each.limit
        for each in agreed_limits(shared, now_ns)
        if each.key == evidence.key and (each.limit.kind, each.limit.value) not in evidence.outgrown
    ]


def with_witness(shared: TenantModelState, ticket: Ticket, limit: Limit) -> TenantModelState:
    key, session = ticket.host_key, ticket.session
    entries = [e for e in shared.limits if is_current(e.limit, limit.learned_ns)]
    rivals = [each for each in entries if each.key == key and each.limit.kind is limit.kind]
    tolerance = AGREEMENT * limit.value
    same = next((e for e in rivals if abs(e.limit.value - limit.value) <= tolerance), None)
    if same and not _needs(same, ticket):
        return shared  # many sessions meet one limit at once, and need not all write it
    if same is None:
        return _with_limits(shared, [SharedLimit(key, limit, (session,), ticket.opening), *entries])
    refusals = same.limit.refusals + limit.refusals
    limit = replace(limit, value=same.limit.value, refusals=refusals)
    agreed = SharedLimit(key, limit, (*same.witnesses, session))
    return _with_limits(shared, [agreed, *(each for each in entries if each not in rivals)])


def disproved(shared: TenantModelState, key: HostKey, accepted: Sizes) -> list[SharedLimit]:
    return [
        each
        for each in shared.limits
        if each.key == key and size_in(each.limit.kind, accepted) > each.limit.value
    ]


def with_outgrown(
    evidence: HostEvidence, shared: TenantModelState, accepted: Sizes
) -> HostEvidence:
    """Exempts the session from limits that it has passed, even if others come to agree on them."""
    passed = [(e.limit.kind, e.limit.value) for e in disproved(shared, evidence.key, accepted)]
    if not passed:
        return evidence
    outgrown = tuple(dict.fromkeys((*passed, *evidence.outgrown)))
    return replace(evidence, outgrown=outgrown[:MAX_OUTGROWN])


def after_acceptance(shared: TenantModelState, key: HostKey, accepted: Sizes) -> TenantModelState:
    gone = [each for each in disproved(shared, key, accepted) if is_agreed(each)]
    if not gone:
        return shared
    return _with_limits(shared, [e for e in shared.limits if e not in gone])


def _with_limits(shared: TenantModelState, entries: list[SharedLimit]) -> TenantModelState:
    # However many single reports come, they push out no limit that was agreed on.
    kept = sorted(entries, key=is_agreed, reverse=True)[:MAX_SHARED]
    return replace(shared, limits=tuple(kept))


def agreed_reading(shared: TenantModelState, host: str, format: int) -> Reading:
    found = _reading(shared, host, format)
    return found.reading if found and is_agreed(found) else Reading.AS_DOCUMENTED


def with_reading(
    shared: TenantModelState, ticket: Ticket, format: int, reading: Reading
) -> TenantModelState:
    old = _reading(shared, ticket.host, format)
    others = tuple(each for each in shared.readings if each is not old)
    if reading is Reading.AS_DOCUMENTED:
        return replace(shared, readings=others) if old else shared
    if old is None or old.reading is not reading:
        entry = SharedReading(ticket.host, reading, (ticket.session,), ticket.opening, format)
    elif _needs(old, ticket):
        entry = replace(old, witnesses=(*old.witnesses, ticket.session))
    else:
        return shared
    return replace(shared, readings=(entry, *others)[:MAX_SHARED])


def _reading(shared: TenantModelState, host: str, format: int) -> SharedReading | None:
    """A reading corrects one format's rule for cached tokens, so it says nothing of another's."""
    return next((e for e in shared.readings if (e.host, e.format) == (host, format)), None)
