"""The forms that a summary request can take, in the order in which they are tried.

The agent's own request works on its host, so the first form differs from that as little as it can.
Each later one is plainer.
"""

from enum import IntEnum

from msgspec import Struct


class Shape(IntEnum):
    CONTINUING = 1  # the agent's own messages and an instruction, most of which the host has cached
    QUOTED = 2  # the history as text in one message, with the agent's settings but for its tools
    PLAIN = 3  # the same, with no system prompt and no tuning


class Streaming(IntEnum):
    """Numbered as on the wire."""

    NEVER = 0
    IF_REFUSED = 1
    AS_THE_AGENT = 2
    BY_URL = 3


class Form(Struct, frozen=True, array_like=True):
    shape: Shape
    streamed: bool
    other_model: bool = False  # it goes to the `summary_model`
    own_limit: bool = False  # it keeps the agent's output limit, and asks for a shorter summary


def ladder(
    streaming: Streaming, *, agent_streams: bool, has_other_model: bool, has_low_limit: bool
) -> list[Form]:
    """Another model shares neither the agent's cache nor its settings, so it is asked plainly.

    `has_low_limit` says that a summary call asks for more output than the agent does.
    """
    if streaming is Streaming.NEVER or not (agent_streams or streaming is Streaming.BY_URL):
        ways = [False]
    else:
        ways = [False, True] if streaming is Streaming.IF_REFUSED else [True, False]
    other = [Form(Shape.PLAIN, streamed, other_model=True) for streamed in ways]
    if ways == [False, True]:
        own = [Form(shape, streamed) for shape in Shape for streamed in ways]
    else:
        own = [
            *(Form(shape, ways[0]) for shape in Shape),
            *(Form(Shape.PLAIN, w) for w in ways[1:]),
        ]
    if has_low_limit:
        own += [Form(Shape.QUOTED, streamed, own_limit=True) for streamed in ways]
    return [*other, *own] if has_other_model else own


def after_refusal(forms: list[Form], form: Form) -> Form | None:
    """The next form to try. None where none is left."""
    following = forms[forms.index(form) + 1 :]
    return following[0] if following else None


def after_useless_answer(forms: list[Form], form: Form) -> Form:
    """The host took the request, so only its shape changes. The plainest is simply tried again."""
    following = forms[forms.index(form) + 1 :]
    alike = (each for each in following if each.streamed == form.streamed and not each.own_limit)
    return next(alike, form)


def after_lockout(forms: list[Form], form: Form, *, for_its_price: bool) -> Form | None:
    """The agent's own model may be open to it, and its own output limit within its means."""
    following = forms[forms.index(form) + 1 :]
    if form.other_model:
        return next(each for each in following if not each.other_model)
    cheaper = (each for each in following if each.own_limit and each.streamed == form.streamed)
    return next(cheaper, None) if for_its_price else None
