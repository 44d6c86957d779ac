"""Records of version 1, converted as they are read. Nothing else knows their shapes.

Each function takes a record's fields in their stored order, and returns those of version 2. The
parameters with defaults are absent from the oldest records. Those know no hosts, so what they hold
goes to the host of requests that name none.
"""

from collections.abc import Sequence
from typing import Any

from ctxbudget.core.stored.state import Basis, HostEvidence, HostKey, Limit, LimitKind, SharedLimit

Fields = list[Any]
# A hostless limit bound the whole tenant after one report, and it keeps that force.
_AGREED = (b"", b"")
_REFUSAL_HOST = 7


def session(
    version: int,
    anchors: Fields,
    calibrations: Fields,
    hostless_limits: Fields,
    suspect: Fields | None,
    refusal: Fields | None,
    chain: Fields | None,
    receipts: bytes,
    hosts: Fields | None = None,
    *rest: object,
) -> Fields:
    if refusal and len(refusal) > _REFUSAL_HOST:
        refusal[_REFUSAL_HOST] = refusal[_REFUSAL_HOST] or ""
    evidence = _evidence(hostless_limits) if hosts is None else _with_named_hosts(hosts)
    return [version, anchors, calibrations, suspect, refusal, chain, receipts, evidence, *rest]


def tenant_model(
    hostless_limits: Fields,
    samples: Fields,
    reset_ns: int,
    limits: Fields | None = None,
    *rest: object,
) -> Fields:
    if limits is not None:
        return [samples, reset_ns, _with_named_hosts(limits), *rest]
    agreed = [
        SharedLimit(HostKey(model, "", window), Limit(kind, Basis.STATED, tokens, 0, ns), _AGREED)
        for model, kind, window, tokens, ns, _ in hostless_limits
    ]
    return [samples, reset_ns, agreed]


def decision(*fields: Any) -> Fields:
    head, nearest_cause, middle, compacted_to = fields[:4], fields[4], fields[5:12], fields[12]
    last_fit, cause, compaction, planned = fields[13:] or (None, 0, None, None)
    compaction = compaction or [compacted_to, 0, int(compacted_to > 0)]
    return [*head, cause or nearest_cause, *middle, compaction, planned, last_fit]


def _with_named_hosts(records: Sequence[Fields]) -> Fields:
    """For records that begin with a `HostKey`."""
    return [[[model, host or "", window], *rest] for (model, host, window), *rest in records]


def _evidence(hostless_limits: Fields) -> Fields:
    hosts: dict[HostKey, HostEvidence] = {}
    for model, kind, window, tokens, learned_ns, streak in hostless_limits:
        key = HostKey(model, "", window)
        basis = Basis.OBSERVED if kind == LimitKind.TRUNCATION else Basis.GUESSED
        refused = tokens * 10 // 9  # the limit was nine tenths of what was refused
        limit = Limit(kind, basis, tokens, refused, learned_ns, streak=streak)
        known = hosts.get(key, HostEvidence(key, learned_ns))
        hosts[key] = HostEvidence(key, known.updated_ns, limits=(*known.limits, limit))
    return list(hosts.values())
