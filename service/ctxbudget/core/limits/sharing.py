"""What one session learns of a host, for the tenant's other sessions.

One report may be a gateway's mistake, so it is only noted in the tenant's record, with the session
as its witness. It binds the others once a second session has met the same thing. Guesses are never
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

WITNESSES_NEEDED = 2
MAX_SHARED = 16
MAX_OUTGROWN = 4
# Two sessions that observe one limit get slightly different numbers.
AGREEMENT = 0.01


def is_agreed(entry: SharedLimit | SharedReading) -> bool:
    return len(entry.witnesses) >= WITNESSES_NEEDED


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


def with_witness(
    shared: TenantModelState, key: HostKey, limit: Limit, session: bytes
) -> TenantModelState:
    entries = [e for e in shared.limits if is_current(e.limit, limit.learned_ns)]
    rivals = [each for each in entries if each.key == key and each.limit.kind is limit.kind]
    tolerance = AGREEMENT * limit.value
    same = next((e for e in rivals if abs(e.limit.value - limit.value) <= tolerance), None)
    if same and (is_agreed(same) or session in same.witnesses):
        return shared  # many sessions meet one limit at once, and need not all write it
    if same is None:
        return _with_limits(shared, [SharedLimit(key, limit, (session,)), *entries])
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


def agreed_reading(shared: TenantModelState, host: str) -> Reading:
    for each in shared.readings:
        if each.host == host and is_agreed(each):
            return each.reading
    return Reading.AS_DOCUMENTED


def with_reading(
    shared: TenantModelState, host: str, reading: Reading, session: bytes
) -> TenantModelState:
    old = next((each for each in shared.readings if each.host == host), None)
    others = tuple(each for each in shared.readings if each is not old)
    if reading is Reading.AS_DOCUMENTED:
        return replace(shared, readings=others) if old else shared
    witnesses = old.witnesses if old and old.reading is reading else ()
    if session in witnesses or len(witnesses) >= WITNESSES_NEEDED:
        return shared
    entry = SharedReading(host, reading, (*witnesses, session))
    return replace(shared, readings=(entry, *others)[:MAX_SHARED])
