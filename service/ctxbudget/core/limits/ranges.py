"""Limits as ranges of evidence, for one session on one host.

Theory of operation. We never know a provider's limit, only what it has done. For each dimension
(input, input plus output, output, body bytes, images) the truth lies above the largest request that
was accepted and below the smallest that was refused. A `Limit` is the value that we act on within
that range, and its basis says how far it is trusted:

| Basis    | Comes from                          | Goes when                                      |
|----------|-------------------------------------|------------------------------------------------|
| STATED   | a number in an error                | a larger request is accepted                   |
| OBSERVED | where responses or counts stop      | a larger request is accepted                   |
| GUESSED  | a refusal with no number            | the refused size is accepted; lifted meanwhile |

A guess may rest on a passing error, so it is lifted after some accepted calls. If the limit was
real, that costs one more refusal, and the next wait is four times as long. A guess and a truncation
are soft: they move the lines, but never declare a request impossible. Every limit lapses a day
after its latest refusal, since an agent that obeys would never find out that it had been raised.

`refusals` and `stops` decide what a provider's answer is evidence of, and `sharing` decides which
of it binds the tenant's other sessions.
"""

from msgspec.structs import replace

from ctxbudget.core.stored.state import (
    Basis,
    HostEvidence,
    HostKey,
    Limit,
    LimitKind,
    Session,
    Sizes,
)

LIFETIME_NS = 24 * 3600 * 10**9
MAX_HOSTS = 3
# A guess is this share of what was refused. The share is squared at each refusal in a row, so that
# a hopeless session ends after a few calls and not after dozens.
GUESS_SHARE = 0.9
MAX_STREAK = 6
FIRST_WAIT, WAIT_GROWTH, MOST_WAITS = 8, 4, 4

# The fields of `Sizes` that bear on each kind of limit. The first is the one that it is set in.
_DIMENSIONS = {
    LimitKind.WINDOW: ("total", "input", "requested"),
    LimitKind.RATE_TIER: ("total", "input", "requested"),
    LimitKind.INPUT: ("input", "total", "requested"),
    LimitKind.TRUNCATION: ("input", "total", "requested"),
    LimitKind.OUTPUT: ("output",),
    LimitKind.BODY_BYTES: ("body_bytes",),
    LimitKind.IMAGES: ("images",),
}
_WITH_OUTPUT = (LimitKind.WINDOW, LimitKind.RATE_TIER)


def size_in(kind: LimitKind, sizes: Sizes) -> int:
    return getattr(sizes, _DIMENSIONS[kind][0]) if kind in _DIMENSIONS else 0


def is_current(limit: Limit, now_ns: int) -> bool:
    return now_ns < limit.learned_ns + LIFETIME_NS


def calls_until_lifted(guess: Limit) -> int:
    wait: int = FIRST_WAIT * WAIT_GROWTH ** min(guess.refusals - 1, MOST_WAITS)
    return max(0, wait - guess.calls_accepted)


def in_force(evidence: HostEvidence) -> list[Limit]:
    return [
        limit
        for limit in evidence.limits
        if limit.basis is not Basis.GUESSED or calls_until_lifted(limit)
    ]


def evidence_of(session: Session, key: HostKey, reset_ns: int, now_ns: int) -> HostEvidence:
    """Without the limits that have lapsed; blank if the tenant has reset the model since."""
    for evidence in session.hosts:
        if evidence.key == key and evidence.updated_ns > reset_ns:
            if evidence.limits:
                current = tuple(each for each in evidence.limits if is_current(each, now_ns))
                return replace(evidence, limits=current)
            return evidence
    return HostEvidence(key)


def with_evidence(session: Session, evidence: HostEvidence, now_ns: int) -> Session:
    others = (each for each in session.hosts if each.key != evidence.key)
    hosts = (replace(evidence, updated_ns=now_ns), *others)[:MAX_HOSTS]
    return replace(session, hosts=hosts)


def find(evidence: HostEvidence, kind: LimitKind, *, guessed: bool) -> Limit | None:
    """A guess is kept apart from a known limit of its kind, to which it is later lifted."""
    for limit in evidence.limits:
        if limit.kind is kind and (limit.basis is Basis.GUESSED) == guessed:
            return limit
    return None


def with_known(
    evidence: HostEvidence, kind: LimitKind, basis: Basis, value: int, refused: int, now_ns: int
) -> HostEvidence:
    """Adds a limit that was stated or observed. What was accepted above it is out of date."""
    old, refusals = find(evidence, kind, guessed=False), 1
    if old and old.value == value:
        refused, refusals = min(refused or old.refused, old.refused or refused), old.refusals + 1
    limit = Limit(
        kind=kind, basis=basis, value=value, refused=refused, learned_ns=now_ns, refusals=refusals
    )
    outgrown = tuple(each for each in evidence.outgrown if each[0] is not kind)
    return _with_limit(replace(evidence, outgrown=outgrown), old, limit, too_large=value + 1)


def with_guess(
    evidence: HostEvidence,
    kind: LimitKind,
    size: int,
    now_ns: int,
    *,
    output: int = 0,
    value: int | None = None,
) -> HostEvidence:
    """Adds a refusal that stated no limit. `value` is the guess, where the caller has a better.

    For a window, `size` is the input and `output` what was asked for beside it. The guess goes
    below the input, since the provider may not have counted the output.
    """
    old, refused = find(evidence, kind, guessed=True), size + output
    streak = refusals = 1
    if old:
        # Parallel calls are refused at one size, and say no more than one of them does.
        streak = min(old.streak + (refused < old.refused or not old.streak), MAX_STREAK)
        refusals, refused = old.refusals + (not old.streak), min(refused, old.refused)
    if value is None:
        accepted = evidence.accepted
        floor = accepted.input if kind in _WITH_OUTPUT else size_in(kind, accepted)
        value = max(int(size * GUESS_SHARE ** (2 ** (streak - 1))), floor if floor < size else 0)
        value = min(value, old.value) if old else value
    limit = Limit(
        kind=kind,
        basis=Basis.GUESSED,
        value=max(1, value),
        refused=refused,
        learned_ns=now_ns,
        refusals=refusals,
        streak=streak,
    )
    return _with_limit(evidence, old, limit, too_large=refused)


def _with_limit(
    evidence: HostEvidence, old: Limit | None, new: Limit, *, too_large: int
) -> HostEvidence:
    accepted = evidence.accepted
    stale = {
        name: 0 for name in _DIMENSIONS.get(new.kind, ()) if getattr(accepted, name) >= too_large
    }
    return replace(
        evidence,
        accepted=accepted._replace(**stale),
        limits=(new, *(limit for limit in evidence.limits if limit is not old)),
        strikes=0,
    )


def after_acceptance(evidence: HostEvidence, sizes: Sizes) -> HostEvidence:
    """The provider took a request of these sizes: drop what that disproves, and age the guesses."""
    kept = []
    for limit in evidence.limits:
        size = size_in(limit.kind, sizes)
        if limit.basis is Basis.GUESSED:
            asked = size
            if limit.kind in _WITH_OUTPUT:
                size, asked = sizes.input, sizes.requested
            if asked < limit.refused:
                value, calls = max(limit.value, size), limit.calls_accepted + 1
                kept.append(replace(limit, value=value, streak=0, calls_accepted=calls))
        elif limit.kind is LimitKind.TRUNCATION:
            # Some servers cut to half of their limit, so a count above the plateau only raises it.
            if size < limit.refused:
                kept.append(replace(limit, value=max(limit.value, size)))
        elif size <= limit.value:
            kept.append(limit)
    accepted = Sizes(*map(max, evidence.accepted, sizes))
    return replace(evidence, accepted=accepted, limits=tuple(kept), strikes=0, trial=None)
