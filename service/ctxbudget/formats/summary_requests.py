"""Summary requests, made from the agent's own request, and the text of their answers."""

from typing import NamedTuple

from ctxbudget.core.conversation import Role
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.fitting.edits import Edits
from ctxbudget.core.fitting.forms import Form, Shape
from ctxbudget.core.fitting.layout import before_instruction
from ctxbudget.core.fitting.summary_texts import SUMMARISER_ROLE
from ctxbudget.core.usage import Stop
from ctxbudget.formats.cache_markers import markers_in, may_hold_marker
from ctxbudget.formats.edited_request import Draft, EditedRequest
from ctxbudget.formats.editing import Editor, Fields
from ctxbudget.formats.stops import broke_off, read_stop, was_withheld
from ctxbudget.formats.streams import read_events
from ctxbudget.jsontext.decoding import decode, encode


class Asking(NamedTuple):
    """How a summary is asked for."""

    form: Form
    model: str  # where it is not the agent's
    output: int | None  # None leaves the request's own limit, or its lack of one
    asks_for_usage: bool
    keeps_system_prompt: bool = True


def continuing_request(
    request: EditedRequest, edits: Edits, end: int, instruction: str, asking: Asking
) -> Draft:
    """It begins as the agent's own request did, and so is mostly cached."""
    rendered = request.render_places(
        before_instruction(request.roles, edits.replacement, end), edits
    )
    messages, editor = rendered.messages, request.editor
    # The harness's marker at the end of the history moves to the end of this part of it.
    marked = (
        i
        for i in range(end, len(request.roles))
        if may_hold_marker(bytes(request.prompt.messages[i]))
    )
    marker = next((each for index in marked for each in markers_in(request.decoded(index))), None)
    if marker and end - 1 in rendered.sources:
        last = rendered.sources.index(end - 1)
        messages[last] = message = decode(encode(messages[last]), 2)
        if isinstance(message, dict) and not any(markers_in(message)):
            editor.mark_for_cache(message, marker)
    fields = _fields(request, asking)
    editor.undo_forced_call(fields)
    return request.draft([*messages, editor.text_message(Role.USER, instruction)], fields)


def quoting_request(request: EditedRequest, text: str, asking: Asking) -> Draft:
    """One user message, with no tools."""
    fields, editor = _fields(request, asking), request.editor
    fields.remove(*editor.tool_settings)
    leading = range(next((i for i, r in enumerate(request.roles) if r is not Role.SYSTEM), 0))
    system = request.render_places(leading, Edits()).messages
    if not asking.keeps_system_prompt:
        system = []
        editor.remove_system_prompt(fields, SUMMARISER_ROLE)
    return request.draft([*system, editor.text_message(Role.USER, text)], fields)


def _fields(request: EditedRequest, asking: Asking) -> Fields:
    fields, editor, form = request.fields(), request.editor, asking.form
    fields.remove(*editor.not_for_summaries)
    if form.shape is Shape.PLAIN:
        fields.remove(*editor.tuning)
    if not form.streamed:
        fields.remove(("stream",), ("stream_options",))
    elif asking.asks_for_usage and form.shape is not Shape.PLAIN:
        editor.ask_for_usage(fields)
    if asking.output:
        request.set_output(fields, asking.output)
    for path in request.prompt.wire_format.model_paths if asking.model else ():
        if fields.get(path) is not None:
            fields.set(path, asking.model)
    return fields


class Answer(NamedTuple):
    text: str
    cut_off: bool  # the output ran out
    broke_off: bool = False  # it ended early, for that reason or any other


def read_answer(editor: Editor, response: bytes) -> Answer:
    """Of a response, whole or streamed. One that calls a tool, or was withheld, has no text."""
    try:
        events = read_events(response, every=True)
    except InvalidInputError:
        return Answer("", cut_off=False)
    replies = [editor.reply(event) for event in events]
    if any(reply.calls_tool for reply in replies) or was_withheld(events):
        return Answer("", cut_off=False)
    text = "".join(reply.text for reply in replies)
    return Answer(text, read_stop(events) is not Stop.ORDINARY, broke_off(events, response))
