"""What a provider's error is evidence of.

Theory of operation. An error that states a limit is believed at once. One that states none is a
strike, and enough strikes with no accepted call between them make a guess (`ranges.with_guess`):

| The error                                                           | Strikes needed |
|---------------------------------------------------------------------|----------------|
| too long, at a size where that is credible                          | 1              |
| too long, far below the window or at a size that was accepted       | 2: one retry   |
| long prompts are not in the account's plan, and this one is long    | 2              |
| no cause that we know, for a large prompt that is the largest yet   | 3: see `trials`|
| a per-minute limit below this request and all that were accepted    | 3              |
| anything else: an outage, a key, a balance, a rate, a setting       | never          |
"""

from msgspec.structs import replace

from ctxbudget.core.limits import ranges, standing, trials
from ctxbudget.core.limits.lessons import Lesson, Refused
from ctxbudget.core.stored.state import (
    Basis,
    LimitKind,
    Source,
)
from ctxbudget.core.stored.ticket import Ticket
from ctxbudget.core.usage import Clue, Failure, FailureKind

# An unexplained error is put down to size only from here on, or from half of a smaller window.
LARGE_PROMPT = 32_000
# Or from here on, once the host has accepted a smaller prompt of the session.
GROWN_PROMPT = 8_000
# Once a host has answered, a refusal under this share of the window is worth a retry as well.
RETRY_SHARE = 0.8
# Where providers' long-context tiers begin.
LONG_CONTEXT = 200_000
# Servers refuse no body below the first size; from the second on, a bare 413 means what it says.
SMALL_BODY, LARGE_BODY = 2**16, 2**22
# How closely "requested minus output" must match our count to be taken for the input.
INPUT_MATCH = 0.15
# While the input's size is unknown, a request asks for this share of the window as output.
CAUTIOUS_OUTPUT_SHARE = 1 / 16


def learn(refused: Refused, failure: Failure) -> Lesson:
    """What the failure of an assistant call teaches."""
    ticket, kind, clue = refused.ticket, failure.kind, failure.clue
    if kind is FailureKind.THINKING_REFUSED or clue in standing.CULPRITS:
        return Lesson(standing.with_part(refused, failure), refused.evidence, curable=True)
    if clue is Clue.SIZE_UNSTATED and failure.allowance:
        # Cached tokens may not count, which a larger accepted request would have shown.
        if refused.evidence.accepted.input <= failure.allowance < ticket.tokens:
            return _strike(refused, failure, needed=3, value=failure.allowance)
    elif failure.allowance and ticket.may_have_limit(failure.allowance):
        # Another key may be on another tier, so this is no news for the tenant's other sessions.
        return _stated_overflow(refused, failure, failure.allowance)._replace(known=None)
    if failure.limit and _can_have_passed(ticket, failure, failure.limit):
        return _stated_overflow(refused, failure, failure.limit)
    if kind is FailureKind.CONTEXT_OVERFLOW or (clue is Clue.NO_USER_TURN and ticket.has_user_turn):
        return _unnumbered_overflow(refused, failure)
    if clue is Clue.LONG_CONTEXT and ticket.upper_bound > LONG_CONTEXT:
        return _strike(refused, failure, needed=2, value=LONG_CONTEXT)
    if kind is FailureKind.OUTPUT_LIMIT:
        return _output_refused(refused, failure)
    if kind is FailureKind.TOO_MANY_IMAGES:
        return _too_heavy(refused, LimitKind.IMAGES, ticket.images, failure.max_images)
    if kind is FailureKind.REQUEST_BYTES:
        size, bare = ticket.body_bytes, clue is Clue.UNEXPLAINED and not ticket.images
        if failure.max_body_bytes or size >= (LARGE_BODY if bare else SMALL_BODY):
            return _too_heavy(refused, LimitKind.BODY_BYTES, size, failure.max_body_bytes)
    if kind is FailureKind.REQUEST_BYTES or clue is Clue.UNEXPLAINED:
        return _unexplained(refused, failure)
    return Lesson(refused.session, refused.evidence)


def learn_from_summary(refused: Refused, failure: Failure) -> Lesson:
    """A summary may be written by another model, so its limit is the window only if credible."""
    session, evidence, ticket, _, now_ns = refused
    limit = failure.limit or (None if failure.clue is Clue.SIZE_UNSTATED else failure.allowance)
    if limit is None:
        if failure.kind is not FailureKind.CONTEXT_OVERFLOW:
            return Lesson(session, evidence)
        old = ranges.find(evidence, LimitKind.SUMMARY_INPUT, guessed=True)
        size = min(ticket.tokens, old.value if old else ticket.tokens)
        value = size // 2
        if old and ticket.issued_ns < old.learned_ns:  # sent beside the call that led to the guess
            value = min(old.value, ticket.tokens // 2)
        guessed = ranges.with_guess(evidence, LimitKind.SUMMARY_INPUT, size, now_ns, value=value)
        return Lesson(session, guessed, curable=True)
    least = max(evidence.accepted.input, ticket.tokens // 2)
    credible = least <= limit and ticket.may_have_limit(limit)
    credible &= _can_have_passed(ticket, failure, limit)
    kind = _limit_kind(failure) if credible else LimitKind.SUMMARY_INPUT
    size = failure.requested or 0
    evidence = ranges.with_known(evidence, kind, Basis.STATED, limit, size, now_ns)
    return Lesson(session, evidence, curable=True)


def _can_have_passed(ticket: Ticket, failure: Failure, limit: int) -> bool:
    """A limit above the window and far above the request is about something else."""
    size = failure.requested or 2 * ticket.upper_bound + (ticket.granted_output or 0)
    return limit <= max(ticket.window, size)


def _unexplained(refused: Refused, failure: Failure) -> Lesson:
    session, evidence, ticket, _, now_ns = refused
    if on_trial := trials.size_on_trial(evidence):
        if ticket.tokens > on_trial:
            return Lesson(session, evidence, curable=True)  # it is not the smaller one yet
        return Lesson(replace(session, refusal=None), trials.failed(evidence, now_ns))
    large = GROWN_PROMPT if evidence.accepted.requested else LARGE_PROMPT
    is_large = ticket.tokens >= min(large, ticket.window // 2)
    if trials.has_failed(evidence, now_ns) or not (is_large and _may_be_the_largest(refused)):
        return Lesson(session, evidence)
    value = trials.size_to_try(evidence, _refused_size(ticket, failure))
    lesson = _strike(refused, failure, needed=3, value=value)
    if lesson.evidence.strikes:
        return lesson
    return lesson._replace(evidence=trials.begun(evidence, lesson.evidence))


def _refused_size(ticket: Ticket, failure: Failure) -> int:
    size = failure.input_tokens or ticket.tokens
    return size if ticket.may_have_limit(size) else ticket.window


def _may_be_the_largest(refused: Refused) -> bool:
    """Near a limit, the error of our count decides which of two requests looks larger."""
    ticket = refused.ticket
    guess = ranges.find(refused.evidence, LimitKind.WINDOW, guessed=True)
    size = ticket.upper_bound if ticket.source is Source.ANCHORED else ticket.tokens
    near_guess = guess is not None and size > guess.value * ranges.GUESS_SHARE
    return near_guess or not _was_accepted(refused, size)


def _limit_kind(failure: Failure) -> LimitKind:
    if failure.clue is Clue.INPUT_ONLY:
        return LimitKind.INPUT
    return LimitKind.RATE_TIER if failure.allowance else LimitKind.WINDOW


def _stated(refused: Refused, kind: LimitKind, value: int, size: int) -> Lesson:
    size = size if size > value else 0  # else our measure of it was too low to be evidence
    evidence = ranges.with_known(refused.evidence, kind, Basis.STATED, value, size, refused.now_ns)
    return Lesson(refused.session, evidence, curable=True, known=evidence.limits[0])


def _stated_overflow(refused: Refused, failure: Failure, limit: int) -> Lesson:
    ticket, kind = refused.ticket, _limit_kind(failure)
    output = failure.output_tokens or ticket.granted_output or ticket.max_output or 0
    if kind is LimitKind.INPUT:
        output = 0
    stated_input = _stated_input(ticket, failure, output)
    earlier = standing.standing_refusal(refused.session, ticket.host_key, 0)
    # The reduced output was tried, so the input is to blame whatever our count says.
    tried = earlier is not None and earlier.key == ticket.key and ticket.window == limit
    cautious = None
    if failure.clue is Clue.INPUT_AT_LEAST and not _count_explains(ticket, stated_input):
        cautious = max(1, int(limit * CAUTIOUS_OUTPUT_SHARE))
        blames_input = output <= cautious
    elif stated_input:
        blames_input = not stated_input < limit < stated_input + output
    else:
        blames_input = tried or not ticket.upper_bound < limit < ticket.tokens + output

    size = failure.requested or (stated_input or ticket.tokens) + output
    session = standing.with_refusal(
        refused, stated_input, None if blames_input else output, cautious
    )
    return _stated(refused._replace(session=session), kind, limit, size)


def _count_explains(ticket: Ticket, least_input: int | None) -> bool:
    return ticket.source is Source.ANCHORED and ticket.tokens >= (least_input or 0)


def _stated_input(ticket: Ticket, failure: Failure, output: int) -> int | None:
    """The input's size, where the error gives it or a total that can be read only one way."""
    if failure.input_tokens or not failure.requested:
        return failure.input_tokens
    rest = failure.requested - output
    if not output or failure.output_tokens:
        return rest if rest > 0 else None
    closest = min(rest, failure.requested, key=lambda reading: abs(reading - ticket.tokens))
    return closest if abs(closest - ticket.tokens) <= INPUT_MATCH * ticket.tokens else None


def _unnumbered_overflow(refused: Refused, failure: Failure) -> Lesson:
    ticket = refused.ticket
    size = max(ticket.tokens, failure.input_tokens or 0)
    far_below = size < ticket.window // 2
    if refused.evidence.accepted.requested:
        far_below |= size + (ticket.granted_output or 0) < ticket.window * RETRY_SHARE
    doubtful = far_below or _was_accepted(refused, size)
    return _strike(refused, failure, needed=2 if doubtful else 1)


def _was_accepted(refused: Refused, size: int) -> bool:
    return size + (refused.ticket.granted_output or 0) <= refused.evidence.accepted.requested


def _strike(refused: Refused, failure: Failure, *, needed: int, value: int | None = None) -> Lesson:
    session, evidence, ticket, _, now_ns = refused
    size = _refused_size(ticket, failure)
    kind = LimitKind.RATE_TIER if failure.allowance else LimitKind.WINDOW
    old = ranges.find(evidence, kind, guessed=True)
    expected = old is not None and (old.streak > 0 or size > old.value)
    if not expected and evidence.strikes + 1 < needed:
        return Lesson(session, replace(evidence, strikes=evidence.strikes + 1), curable=True)

    output = ticket.granted_output or 0
    if value is None and output > size and failure.kind is FailureKind.CONTEXT_OVERFLOW:
        # Most of the request is room for output, and giving up half of that costs no history.
        value = size + output // 2
    else:
        session = standing.with_refusal(refused, _stated_input(ticket, failure, output), None)
    if value and old and old.streak:
        value = min(value, int(old.value * ranges.GUESS_SHARE))
    evidence = ranges.with_guess(evidence, kind, size, now_ns, output=output, value=value)
    # If a trial was under way, this guess no longer rests on it.
    return Lesson(session, replace(evidence, trial=None), curable=True)


def _output_refused(refused: Refused, failure: Failure) -> Lesson:
    session, evidence, ticket, _, now_ns = refused
    asked = failure.output_tokens or ticket.granted_output or 0
    if failure.output_limit:
        return _stated(refused, LimitKind.OUTPUT, failure.output_limit, asked)
    if asked <= 2**10:
        return Lesson(session, evidence)
    power_of_two_below = 1 << (asked - 1).bit_length() - 1
    evidence = ranges.with_guess(
        evidence, LimitKind.OUTPUT, asked, now_ns, value=power_of_two_below
    )
    return Lesson(session, evidence, curable=True)


def _too_heavy(refused: Refused, kind: LimitKind, size: int, stated: int | None) -> Lesson:
    """A refusal for bytes or images. `size` is our measure of the request in that unit."""
    session, evidence, _, _, now_ns = refused
    if stated:
        # "5 MB" may be five million bytes, so a request a little below it may be the one meant.
        explains = size > stated * (0.9 if kind is LimitKind.BODY_BYTES else 1)
        return _stated(refused, kind, stated, size)._replace(curable=explains)
    if size <= 1:
        return Lesson(session, evidence)
    if size <= ranges.size_in(kind, evidence.accepted) and not evidence.strikes:
        return Lesson(session, replace(evidence, strikes=1), curable=True)
    return Lesson(session, ranges.with_guess(evidence, kind, size, now_ns), curable=True)
