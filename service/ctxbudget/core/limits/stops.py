"""Overflows inside an HTTP 200: a response that stopped because the window was full.

Some providers say so in the stop reason. Others say only "length", as they do when the output limit
is reached, so there the evidence is a response that ends at the known window, or one that is far
shorter than was allowed, more than once.

The prompt of such a response fits by any count, so it gets a standing refusal, to have room made.
"""

from msgspec.structs import replace

from ctxbudget.core.limits import ranges
from ctxbudget.core.limits.lessons import Lesson, Refused
from ctxbudget.core.limits.standing import with_refusal
from ctxbudget.core.stored.state import Basis, HostEvidence, LimitKind, Session, Sizes
from ctxbudget.core.stored.ticket import Ticket
from ctxbudget.core.usage import Stop

# Servers count a token or two of framing differently from what they report.
WOBBLE = 8
# No harness means to ask for less output than this, so three such stops in a row are enough.
# Not so empty ones, as thinking that goes unreported can use up the whole output.
TINY_OUTPUT = 256
TINY_STOPS = 3
SMALLEST_WINDOW = 2_000


def learn(call: Refused, stop: Stop, sizes: Sizes) -> Lesson:
    """`sizes` are those of the request and its response, by the provider's count."""
    lesson = _learn_limit(call, stop, sizes)
    if lesson.curable or (stop is Stop.LENGTH and _filled_the_window(call.ticket, sizes)):
        return lesson._replace(session=with_refusal(call, sizes.input, None), curable=True)
    return lesson


def _filled_the_window(ticket: Ticket, sizes: Sizes) -> bool:
    """Whether the known window ended the response, and less history would let it go on."""
    asked, granted = ticket.max_output, ticket.granted_output
    if ticket.window_is_guess or sizes.output > sizes.input:
        return False
    if asked and sizes.output + WOBBLE >= asked:
        return False
    if asked and granted and granted < asked and sizes.output + WOBBLE >= granted:
        # It used all that was left to it. That was the room in the window, or else an output cap.
        return max(sizes.input, ticket.upper_bound) + granted + WOBBLE >= ticket.window
    return abs(sizes.total - ticket.window) <= WOBBLE


def _learn_limit(call: Refused, stop: Stop, sizes: Sizes) -> Lesson:
    session, evidence, ticket, _, now_ns = call
    if stop is Stop.CONTEXT_WINDOW and sizes.total >= SMALLEST_WINDOW:
        return _observed(session, evidence, sizes.total, now_ns)
    # A window cannot lie below a request and response that went through whole.
    outgrown = not evidence.short_stop and sizes.total + WOBBLE < evidence.accepted.total
    if stop is not Stop.LENGTH or outgrown or not _is_short(ticket, sizes):
        if evidence.short_stop:
            evidence = replace(evidence, short_stops=0, short_stop=None)
        return Lesson(session, evidence)

    first, count = evidence.short_stop or sizes, evidence.short_stops + 1
    same_total = abs(sizes.total - first.total) <= WOBBLE and sizes.input != first.input
    if count > 1 and (same_total or (_is_round(first.total, 1024) and ticket.granted_output)):
        return _observed(session, evidence, first.total, now_ns)
    if count >= TINY_STOPS and ticket.granted_output and 0 < sizes.output < TINY_OUTPUT:
        evidence = replace(evidence, short_stops=0, short_stop=None)
        evidence = ranges.with_guess(
            evidence, LimitKind.WINDOW, first.total, now_ns, value=first.input
        )
        return Lesson(session, evidence, curable=True)
    return Lesson(session, replace(evidence, short_stops=count, short_stop=first))


def _is_short(ticket: Ticket, sizes: Sizes) -> bool:
    """Whether neither the request's output limit nor a silent one explains the stop."""
    if sizes.total < SMALLEST_WINDOW:
        return False
    if ticket.granted_output and sizes.output >= ticket.granted_output * 0.9:
        return False
    silent_cap = _is_round(sizes.output, 512) or (sizes.output > 0 and sizes.output % 100 == 0)
    return not silent_cap or _is_round(sizes.total, 1024)


def _is_round(tokens: int, unit: int) -> bool:
    return tokens > WOBBLE and (tokens + WOBBLE) % unit <= 2 * WOBBLE


def _observed(session: Session, evidence: HostEvidence, total: int, now_ns: int) -> Lesson:
    evidence = replace(evidence, short_stops=0, short_stop=None)
    evidence = ranges.with_known(evidence, LimitKind.WINDOW, Basis.OBSERVED, total, 0, now_ns)
    return Lesson(session, evidence, curable=True, known=evidence.limits[0])
