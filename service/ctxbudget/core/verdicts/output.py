"""How much output a request may ask for, and the verdict on one whose input may be sent."""

from ctxbudget.core.priced import Notice
from ctxbudget.core.verdicts.answers import Action, Cause, Verdict, VerdictInput

# Where the upper bound leaves less room than this, the estimate itself decides.
LEAST_OUTPUT = 256


def trusted_tokens(facts: VerdictInput, tokens: int) -> int:
    """A count without the corrections that are too doubtful to stop an agent."""
    measurement = facts.measurement
    visible = tokens - measurement.hidden
    if measurement.borrowed:
        return min(
            tokens, visible * measurement.local // max(1, measurement.scaled(measurement.local))
        )
    # The provider took a hidden part this large, so either the report or the window is wrong.
    return visible if measurement.hidden > facts.budget.hard_limit else tokens


def allowed_output(facts: VerdictInput, *, least: int) -> int:
    """The least of what was asked, the model's cap and the room beside the input."""
    budget = facts.budget
    total_limit = facts.sending.total_limit if facts.sending else budget.total_limit
    room = _room(facts, total_limit)
    if facts.firm.total_limit > total_limit:
        # A prompt that cannot be cut is sent in spite of a guess, and needs room for an answer.
        room = max(room, min(_room(facts, facts.firm.total_limit), budget.response_reserve))
    room = max(least, min(room, facts.cautious_output or room))
    return min(room, facts.max_output or room, facts.output_cap or room)


def _room(facts: VerdictInput, window: int) -> int:
    room = window - facts.measurement.upper_bound
    if facts.sending:
        # What fits by the count is left alone. A limit that must be lowered anyway allows for our
        # error, unless that would leave the answer less than its reserve.
        free = window - facts.measurement.tokens
        must_lower = free < (facts.max_output or 0)
        return room if must_lower and room >= facts.budget.response_reserve else free
    if room >= LEAST_OUTPUT:
        return room
    return min(LEAST_OUTPUT, window - trusted_tokens(facts, facts.measurement.tokens))


def send(facts: VerdictInput, cause: Cause, why: str, notices: tuple[Notice, ...] = ()) -> Verdict:
    """CONTINUE for this cause, or REDUCE_OUTPUT where the output is too much."""
    asked, allowed = facts.max_output, allowed_output(facts, least=1)
    if facts.thinking_budget and allowed <= facts.thinking_budget:
        message = (
            f"Only {allowed:,} output tokens are allowed, not above the thinking budget of "
            f"{facts.thinking_budget:,}; lower the budget too."
        )
        notices += (Notice("THINKING_BUDGET_TOO_LARGE", message),)
    action = Action.CONTINUE
    if asked and asked > allowed:
        action, (cause, why) = Action.REDUCE_OUTPUT, _why_reduced(facts, asked, allowed)
        why += f" Ask for at most {allowed:,}."
    return Verdict(action=action, cause=cause, explanation=why, max_output=allowed, notices=notices)


def _why_reduced(facts: VerdictInput, asked: int, allowed: int) -> tuple[Cause, str]:
    if allowed == facts.output_cap:
        why = f"{asked:,} output tokens pass this model's output cap of {allowed:,}."
        return Cause.OUTPUT_EXCEEDS_CAP, why
    if allowed == facts.cautious_output:
        why = f"The provider had no room for {asked:,} output tokens, and did not say for how many."
    else:
        budget = facts.budget
        limit = "that the key's tier allows" if budget.total_limit == budget.allowance else "window"
        why = (
            f"The input fits, but up to {facts.measurement.upper_bound:,} input + {asked:,} output "
            f"tokens pass the {budget.total_limit:,} {limit}."
        )
    return Cause.OUTPUT_EXCEEDS_ROOM, why
