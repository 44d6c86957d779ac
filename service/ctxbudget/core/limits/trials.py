"""Testing whether refusals with no known cause are about size.

A gateway may hide an overflow behind any words, and any other fault behind the same ones. So when
the largest prompt so far is refused again and again, a provisional guess has a smaller one sent. If
that is accepted, the guess stands like any other. If it is refused in the same way, size was not
the cause: the guess is taken back, and no other is tried until a call succeeds or a while passes.
"""

from msgspec.structs import replace

from ctxbudget.core.limits import ranges
from ctxbudget.core.stored.state import HostEvidence, LimitKind, Trial

REST_NS = 10 * 60 * 10**9


def size_to_try(evidence: HostEvidence, refused: int) -> int:
    """Small enough that a refusal means something: a size that was accepted, or else half."""
    accepted = evidence.accepted.input if evidence.accepted.input < refused else refused
    return min(int(refused * ranges.GUESS_SHARE), max(accepted, refused // 2))


def has_failed(evidence: HostEvidence, now_ns: int) -> bool:
    trial = evidence.trial
    return bool(trial and trial.failed_ns and now_ns < trial.failed_ns + REST_NS)


def size_on_trial(evidence: HostEvidence) -> int | None:
    guess = ranges.find(evidence, LimitKind.WINDOW, guessed=True)
    return guess.value if guess and evidence.trial and not evidence.trial.failed_ns else None


def begun(before: HostEvidence, with_guess: HostEvidence) -> HostEvidence:
    return replace(with_guess, trial=Trial(ranges.find(before, LimitKind.WINDOW, guessed=True)))


def failed(evidence: HostEvidence, now_ns: int) -> HostEvidence:
    """With the guess that stood before the trial, if there was one."""
    guess = ranges.find(evidence, LimitKind.WINDOW, guessed=True)
    limits = tuple(each for each in evidence.limits if each is not guess)
    if evidence.trial and evidence.trial.earlier_guess:
        limits += (evidence.trial.earlier_guess,)
    return replace(evidence, limits=limits, trial=Trial(None, now_ns))
