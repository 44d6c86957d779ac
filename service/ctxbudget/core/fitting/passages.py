"""How many tokens recalled passages may take in one step.

A call of the recall tool takes half of the room at most, so it never makes a cut necessary, and the
model can call again. A typed message has only one chance. So once a history has been cut, the room
for such a message's passages is held free, and the next cut comes that much earlier.
"""

from typing import NamedTuple

from ctxbudget.core.policy import Policy, share
from ctxbudget.core.verdicts.answers import VerdictInput
from ctxbudget.core.verdicts.sending import input_limit

# Passages of more than their share of this would be too many to read, whatever the window.
LARGEST_WINDOW = 50_000
# A typed message asks for nothing, so it gets fewer passages than a call of the tool may.
MOST_FOR_A_MESSAGE = 1_000
# Of the room beside the system prompt and tools. With more held free, cut would follow cut.
MOST_HELD_FREE = 0.12
# The rest of the room allows for our error in counting the passages.
FILLED = 0.9


class PassageRoom(NamedTuple):
    """In local tokens."""

    for_calls: int
    for_a_message: int


def room_left(facts: VerdictInput) -> int:
    return max(0, input_limit(facts) - facts.measurement.tokens)


def passage_room(facts: VerdictInput, policy: Policy) -> PassageRoom:
    most, room, local = _most(facts, policy), room_left(facts), facts.measurement.as_local
    # Where a request sets no output limit, its answer has to come out of the same room.
    free = int(room * FILLED) if facts.max_output else room // 2
    return PassageRoom(local(min(most, room // 2)), local(min(most, free, MOST_FOR_A_MESSAGE)))


def held_for_a_message(facts: VerdictInput, policy: Policy) -> int:
    fixed = facts.measurement.hidden + facts.measurement.scaled(facts.totals.fixed)
    wanted = min(_most(facts, policy), MOST_FOR_A_MESSAGE) / FILLED
    return max(0, int(min(wanted, (input_limit(facts) - fixed) * MOST_HELD_FREE)))


def _most(facts: VerdictInput, policy: Policy) -> int:
    return share(min(facts.budget.usable, LARGEST_WINDOW), policy.recall_ratio)
