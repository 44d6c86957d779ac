"""Whether a reported count becomes the session's anchor, and what it teaches the calibration.

Theory of operation. A count near the ticket's prediction is believed. One that `plausibility`
doubts is kept aside as the session's suspect, and the next doubted count is held against it:

| The next count                        | So the first was           | And                        |
|---------------------------------------|----------------------------|----------------------------|
| moved from it as the prompt moved     | a real jump                | this one anchors           |
| stayed level while the prompt grew    | cut by the server          | a truncation limit is set  |
| is only the size of the last step     | the uncached part alone    | neither ever anchors       |
| is anything else                      | still unknown              | this one is the suspect    |

A believed count replaces the anchor of its model and generation, and clears the suspect.
"""

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.counting import calibration as calibrating
from ctxbudget.core.counting import plausibility
from ctxbudget.core.counting.plausibility import Doubt
from ctxbudget.core.stored.state import (
    Anchor,
    LowCount,
    Observation,
    Reading,
    Sample,
    Session,
    Suspect,
    TenantModelState,
    TicketOrder,
)
from ctxbudget.core.stored.ticket import Ticket

MAX_ANCHORS = 4
MAX_CALIBRATIONS = 3
# On a host that leaves its cache out, a count under this share of the prediction is not whole.
WHOLE_SHARE = 0.9
# There, a count far below the step's growth follows a lost report, and one far above a cache miss.
LEAST_STEP_SHARE, MOST_STEP_SHARE = 0.7, 2.0


class Claim(Struct, frozen=True, kw_only=True):
    """A provider's count of one request."""

    ticket: Ticket
    order: TicketOrder
    point: Observation
    managed: bool  # the provider may have dropped history itself
    reading: Reading
    reread: bool  # earlier counts were read in another way, so they are no yardstick
    follows_growth: bool
    follows_total: bool
    growth: int  # local tokens since the last report of this generation; 0 if unknown
    low_count: LowCount | None  # the host's last one


class Weighed(Struct, frozen=True, kw_only=True):
    session: Session
    anchored: bool
    reading: Reading
    sample: Sample | None = None
    low_count: LowCount | None = None
    truncation: LowCount | None = None


def weigh(session: Session, shared: TenantModelState, claim: Claim) -> Weighed:
    ticket, point = claim.ticket, claim.point
    rival = session.anchor(ticket.model, ticket.generation)
    previous = rival if rival and rival.key == ticket.key and not claim.reread else None
    if not ticket.plausibility:
        return _accept(session, shared, claim, previous)

    first = session.calibration(ticket.key) is None
    # A refusal has already shown that our count is too low, so a high one is no surprise.
    refusal = session.refusal
    foretold = bool(refusal and refusal.cautious_output) and ticket.may_have_limit(point.reported)
    doubt = plausibility.doubt(ticket, point, previous, may_be_high=first or foretold)
    if claim.managed and doubt is not Doubt.HIGH:
        return _accept(session, shared, claim, None if doubt else previous)
    if claim.reading is Reading.LEFT_OUT:
        # No later count would correct a wrong one, so only a session's first gets any leeway.
        if point.reported > ticket.upper_bound and (session.suspect or not first):
            doubt = Doubt.HIGH
        elif point.reported < WHOLE_SHARE * ticket.tokens:
            doubt = Doubt.LOW
    if claim.follows_growth:
        doubt = Doubt.LOW
    elif claim.follows_total:
        doubt = Doubt.HIGH
    if doubt is None:
        return _accept(session, shared, claim, previous)

    low, suspect = doubt is Doubt.LOW, session.suspect
    if suspect and (suspect.key != ticket.key or suspect.low != low):
        suspect = None
    confirmed = suspect and plausibility.confirms(suspect, ticket, point, first=first)
    if confirmed and not (claim.follows_growth or claim.follows_total):
        # The jump is a change in the hidden part, and no evidence of a slope.
        return _accept(session, shared, claim, None)
    explained = not low and plausibility.explained(ticket, point, previous)
    return _reject(session, claim, suspect, low=low, explained=explained)


def _reject(
    session: Session, claim: Claim, suspect: Suspect | None, *, low: bool, explained: bool
) -> Weighed:
    ticket, point, reading = claim.ticket, claim.point, claim.reading
    truncation = _truncation(claim, suspect) if low and not claim.follows_growth else None
    if truncation and reading is Reading.LEFT_OUT:
        reading = Reading.AS_DOCUMENTED
    elif claim.follows_growth:
        # Where counts have grown with the prompt before, one match may be chance.
        calibration = session.calibration(ticket.key)
        if (suspect and suspect.partial) or not (calibration and calibration.steps):
            reading = Reading.LEFT_OUT
    # The older suspect stays until the prompt has moved enough, so that small steps add up.
    if not suspect or plausibility.moved_clearly(suspect, point):
        suspect = Suspect(
            key=ticket.key,
            point=point,
            low=low,
            explained=explained,
            approximated=ticket.approximated,
        )
    if reading is Reading.LEFT_OUT and low:
        session = _with_slope_of_step(session, claim)
    partial = low and (claim.follows_growth or reading is Reading.LEFT_OUT)
    return Weighed(
        session=replace(session, suspect=replace(suspect, partial=partial)),
        anchored=False,
        reading=reading,
        low_count=LowCount(point.reported, ticket.tokens) if low and not partial else None,
        truncation=truncation,
    )


def _with_slope_of_step(session: Session, claim: Claim) -> Session:
    """The count of one step says nothing of the prompt's size, but it does show the ratio."""
    old, reported = session.calibration(claim.ticket.key), claim.point.reported
    if old is None or claim.growth < plausibility.CLEAR_MOVE:
        return session
    if not LEAST_STEP_SHARE < reported / (claim.growth * claim.ticket.ratio) < MOST_STEP_SHARE:
        return session
    new = calibrating.learn(old, Observation(0, 0), Observation(claim.growth, reported))
    calibrations = tuple(new if each is old else each for each in session.calibrations)
    return replace(session, calibrations=calibrations)


def _truncation(claim: Claim, suspect: Suspect | None) -> LowCount | None:
    """The smallest prompt that was cut, if this low count stands at the level of an earlier one."""
    ticket, point, earlier = claim.ticket, claim.point, claim.low_count
    leaves_out = claim.reading is Reading.LEFT_OUT
    if suspect and plausibility.plateau(suspect, point, steps_may_repeat=leaves_out):
        growth = (point.local - suspect.point.local) * ticket.ratio
        return LowCount(suspect.point.reported, max(0, round(ticket.tokens - growth)))
    # A compaction may have come between the two, and have cleared the suspect.
    if earlier is None or leaves_out or abs(earlier.reported - point.reported) > 1:
        return None
    moved = abs(earlier.predicted - ticket.tokens) >= plausibility.SLIGHT_MOVE
    return LowCount(point.reported, min(earlier.predicted, ticket.tokens)) if moved else None


def _accept(
    session: Session, shared: TenantModelState, claim: Claim, previous: Anchor | None
) -> Weighed:
    """Make the claim the anchor. `previous` is the anchor that it continues, if any."""
    ticket, point, order = claim.ticket, claim.point, claim.order
    moving, grown_from = point, None
    if previous and previous.moving.local < point.local:
        if plausibility.stalled(previous.moving, point, ticket.ratio):
            moving = previous.moving
        elif previous.unseen == ticket.unseen:
            grown_from = previous.moving
    if claim.managed and point.reported < ticket.tokens - plausibility.CLEAR_MOVE:
        grown_from = None  # the provider may have dropped something in this step

    old = calibration = session.calibration(ticket.key)
    if calibration is None:
        agreed = calibrating.consensus(shared.samples, ticket.estimator)
        calibration = calibrating.begin(ticket.key, point, agreed if ticket.calibration else None)
    elif previous and grown_from:
        approximated = ticket.approximated - previous.approximated
        calibration = calibrating.learn(calibration, grown_from, point, approximated)
    late = any(other.order > order for other in session.anchors if other.key.model == ticket.model)
    if not late and (previous is None or calibrating.replaces_origin(calibration, point)):
        calibration = replace(calibration, origin=point)

    sample = None
    plain = not (claim.managed or ticket.unseen)
    if ticket.calibration and plain and (old is None or grown_from):
        sample = calibrating.sample_due(calibration, point, ticket.session)

    anchor = Anchor(
        key=ticket.key,
        point=point,
        order=order,
        moving=moving,
        unseen=ticket.unseen,
        compacted_to=ticket.compacted_to,
        approximated=ticket.approximated,
    )
    rival = session.anchor(ticket.model, ticket.generation)
    anchors = [anchor, *(other for other in session.anchors if other is not rival)]
    anchors.sort(key=lambda each: each.order, reverse=True)
    calibrations = (calibration, *(other for other in session.calibrations if other is not old))
    # One whole count may be a miss of the cache. Two in a row show that the host reports them.
    whole_again = claim.reading is Reading.LEFT_OUT and grown_from and not session.suspect
    session = replace(
        session,
        anchors=tuple(anchors[:MAX_ANCHORS]),
        calibrations=calibrations[:MAX_CALIBRATIONS],
        suspect=session.suspect if late else None,
    )
    reading = Reading.AS_DOCUMENTED if whole_again else claim.reading
    return Weighed(session=session, anchored=True, reading=reading, sample=sample)
