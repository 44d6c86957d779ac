"""Whether a usage report can be the count of the request that it claims to be.

Theory of operation. Harnesses report running totals, gateways count twice, and servers truncate in
silence. Believing one such count would misplace every later one, so a count is doubted when it is
far from the ticket's prediction, or stands still or falls while the prompt grows. But real jumps
happen too, as when a provider adds a hidden prompt. What tells them apart is the next count: after
a real jump it moves as the prompt moved. `anchoring` applies these tests.
"""

from enum import Enum, auto

from ctxbudget.core.counting.calibration import MAX_APPROXIMATED_RATIO, MAX_RATIO, MIN_RATIO
from ctxbudget.core.priced import Notice
from ctxbudget.core.stored.state import Anchor, Observation, Source, Suspect
from ctxbudget.core.stored.ticket import Ticket

FAR_FACTOR = 1.5
FAR_TOKENS = 5_000
# In a small window a doubled count does its harm well short of FAR_TOKENS.
FAR_WINDOW_SHARE = 1 / 8
# Less movement than this is lost in the noise, so it neither accuses nor confirms.
CLEAR_MOVE = 300
STALLED_SHARE = 0.1
# A lower plateau is a gateway's placeholder, not a context size.
MIN_PLATEAU = 2_000
PLATEAU_TOLERANCE = 0.02
# Counts at a truncating server wobble a little around its limit.
TRUNCATION_WOBBLE = 1.05
# A count that stays the same to the token shows a plateau after less growth than CLEAR_MOVE.
SLIGHT_MOVE = 32

TRUNCATION_SUSPECTED = Notice(
    "TRUNCATION_SUSPECTED",
    "The provider counted much less than was sent, or its count has stopped growing: it may be "
    "truncating the prompt silently. Check the server's context size.",
)
USAGE_IMPLAUSIBLE = Notice(
    "USAGE_IMPLAUSIBLE",
    "The provider's count is far above the prediction, as a running total or a double count "
    "would be. It is ignored until a later report confirms it.",
)
USAGE_PARTIAL = Notice(
    "USAGE_PARTIAL",
    "The provider's counts follow each step's growth, as if it reported only what it had not "
    "cached. They are ignored, so counts are estimates.",
)


class Doubt(Enum):
    HIGH = auto()
    LOW = auto()


def notice_for(suspect: Suspect) -> Notice:
    if suspect.partial:
        return USAGE_PARTIAL
    return TRUNCATION_SUSPECTED if suspect.low else USAGE_IMPLAUSIBLE


def _far_above(high: int, low: int, window: int) -> bool:
    return high > low * FAR_FACTOR and high - low > min(FAR_TOKENS, window * FAR_WINDOW_SHARE)


def stalled(before: Observation, after: Observation, ratio: float) -> bool:
    return after.reported - before.reported < STALLED_SHARE * ratio * (after.local - before.local)


def doubt(
    ticket: Ticket, point: Observation, anchor: Anchor | None, *, may_be_high: bool
) -> Doubt | None:
    """`anchor` is the one under the ticket's key."""
    window = min(ticket.window, ticket.usable or ticket.window)
    lowest = highest = ticket.tokens
    if ticket.source is not Source.ANCHORED:
        # A calibration may not hold for this prompt, so the bare estimate is as good a prediction.
        lowest, highest = sorted((ticket.tokens, ticket.local))
    high = _far_above(point.reported, highest, window)
    if high and not may_be_high and point.reported > ticket.upper_bound:
        return Doubt.HIGH
    if _far_above(lowest, point.reported, window):
        return Doubt.LOW
    # A count that falls far below both the anchor and the content needs no minimum size.
    if anchor and point.local >= anchor.point.local:
        expected = min(anchor.point.reported, point.local * ticket.ratio)
        if expected > FAR_FACTOR * point.reported + CLEAR_MOVE:
            return Doubt.LOW
    grew = anchor and (point.local - anchor.moving.local) * ticket.ratio >= CLEAR_MOVE
    return Doubt.LOW if anchor and grew and stalled(anchor.moving, point, ticket.ratio) else None


def moved_clearly(suspect: Suspect, point: Observation) -> bool:
    return abs(point.local - suspect.point.local) >= CLEAR_MOVE


def explained(ticket: Ticket, point: Observation, anchor: Anchor | None) -> bool:
    """Whether text that we only approximate, added since the anchor, can account for the jump."""
    added = ticket.approximated - (anchor.approximated if anchor else 0)
    return point.reported <= ticket.tokens + MAX_APPROXIMATED_RATIO * added


def confirms(suspect: Suspect, ticket: Ticket, point: Observation, *, first: bool) -> bool:
    """Whether the count moved from the suspect one as the prompt moved."""
    if not moved_clearly(suspect, point):
        return False
    before = suspect.point
    moved = point.local - before.local
    if suspect.low and max(point.reported, before.reported) <= MAX_RATIO * abs(moved):
        return False  # the step alone could be this large, so it shows nothing of the prompt
    slope = (point.reported - before.reported) / moved
    if suspect.explained and moved > 0:
        extra = MAX_APPROXIMATED_RATIO * (ticket.approximated - suspect.approximated) / moved
        return ticket.ratio / FAR_FACTOR <= slope <= ticket.ratio * FAR_FACTOR + extra
    expected = [ticket.ratio]
    if first and MIN_RATIO <= before.reported / before.local <= MAX_RATIO:
        # With no anchor to contradict it, the tokenizer may really be that far from ours.
        expected.append(before.reported / before.local)
    return any(each / FAR_FACTOR <= slope <= each * FAR_FACTOR for each in expected)


def plateau(suspect: Suspect, point: Observation, *, steps_may_repeat: bool) -> bool:
    """Whether two low counts stood at one level while the prompt grew.

    On a host that counts only each step, two equal steps do that too.
    """
    grown = point.local - suspect.point.local
    apart = abs(point.reported - suspect.point.reported)
    if not suspect.low or grown < SLIGHT_MOVE:
        return False
    if steps_may_repeat:
        return apart <= 1 and point.reported > 2 * MAX_APPROXIMATED_RATIO * grown
    if apart <= 1:
        return True
    level_held = apart <= PLATEAU_TOLERANCE * suspect.point.reported
    return level_held and grown >= CLEAR_MOVE and stalled(suspect.point, point, 1.0)
