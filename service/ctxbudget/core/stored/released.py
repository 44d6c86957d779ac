"""Limits as the first release stores them, for rolling updates and for the records that it left.

That release knows no hosts and three kinds of limit, and it drops the fields that it does not know
whenever it rewrites a record. So each record carries its limits a second time, in the old field,
and a record without the later field is read from there.
"""

from collections.abc import Iterable

from ctxbudget.core.stored.state import (
    Basis,
    HostEvidence,
    HostKey,
    Limit,
    LimitKind,
    ReleasedLimit,
    Session,
    SharedLimit,
    TenantModelState,
)

_OLD_KINDS = (LimitKind.WINDOW, LimitKind.OUTPUT, LimitKind.TRUNCATION)
# That release bound the whole tenant on one report, and its limits keep that force.
_AGREED = (b"", b"")


def hosts_of(session: Session) -> tuple[HostEvidence, ...]:
    if session.hosts is not None:
        return session.hosts
    hosts: dict[HostKey, HostEvidence] = {}
    for old in session.released_limits:
        key = HostKey(old.model, None, old.declared_window)
        basis = Basis.OBSERVED if old.kind is LimitKind.TRUNCATION else Basis.GUESSED
        limit = Limit(
            kind=old.kind,
            basis=basis,
            value=old.tokens,
            refused=old.tokens * 10 // 9,  # it guessed nine tenths of what was refused
            learned_ns=old.learned_ns,
            streak=old.streak,
        )
        known = hosts.get(key, HostEvidence(key, old.learned_ns))
        hosts[key] = HostEvidence(key, known.updated_ns, limits=(*known.limits, limit))
    return tuple(hosts.values())


def shared_limits_of(shared: TenantModelState) -> tuple[SharedLimit, ...]:
    if shared.limits is not None:
        return shared.limits
    return tuple(
        SharedLimit(
            key=HostKey(old.model, None, old.declared_window),
            limit=Limit(old.kind, Basis.STATED, old.tokens, refused=0, learned_ns=old.learned_ns),
            witnesses=_AGREED,
        )
        for old in shared.released_limits
    )


def as_released(limits: Iterable[tuple[HostKey, Limit]]) -> tuple[ReleasedLimit, ...]:
    """Lowest first, as that release takes the first of each kind."""
    return tuple(
        ReleasedLimit(
            model=key.model,
            kind=limit.kind,
            declared_window=key.declared_window,
            tokens=limit.value,
            learned_ns=limit.learned_ns,
            streak=limit.streak,
        )
        for key, limit in sorted(limits, key=lambda pair: pair[1].value)
        if limit.kind in _OLD_KINDS
    )
