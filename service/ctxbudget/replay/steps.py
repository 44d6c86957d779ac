"""Lines that each hold a whole conversation or run, with the provider's count at every step.

`format`, `model` and `flags` may stand on the line or on a step, and other keys are ignored. A step
whose `input_tokens` is 0 is skipped. The flag `inline_media` scores a step under media, and
`partial_request` for growth alone. These say that the provider counted more than the body shows,
and leave it unscored: `builtin_tool_schema`, `context_management`, `deferred_tools`,
`multi_iteration`, `remote_media`, `server_state` and `server_tools`.
"""

import json
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct

from ctxbudget.core.usage import Count
from ctxbudget.formats import WireFormat, by_name
from ctxbudget.replay.recording import LogError, Recording, Step


class _StepSpec(Struct):
    input_tokens: Count
    request: dict[str, Any] | None = None
    n_messages: Annotated[int, Meta(ge=0)] | None = None
    format: str | None = None
    model: str | None = None
    flags: frozenset[str] = frozenset()


class StepsLine(Struct):
    steps: list[_StepSpec]
    id: str | int | None = None
    format: str | None = None
    model: str | None = None
    flags: frozenset[str] = frozenset()
    request_base: dict[str, Any] = {}
    messages: list[Any] | None = None


def recording_of(line: StepsLine, place: str) -> Recording:
    return Recording(
        id=str(line.id or place),
        steps=partial(_steps, line, place),
        step_count=len(line.steps),
        is_run=line.messages is not None,
        flags=line.flags.union(*(step.flags for step in line.steps)),
    )


def _named_format(name: str, place: str) -> WireFormat:
    formats = by_name()
    if found := formats.get(name.lower().replace("_", "-")):
        return found
    raise LogError(f"{place}.format: use one of {', '.join(formats)}")


def _steps(line: StepsLine, line_place: str) -> Iterator[Step]:
    """Bodies are built one at a time, as a long run's add up to gigabytes."""
    messages = [json.dumps(message) for message in line.messages or ()]
    for index, step in enumerate(line.steps):
        place = f"{line_place}: steps[{index}]"
        format = _named_format(step.format or line.format or "", place)
        if step.request is not None:
            body = json.dumps(step.request)
        elif step.n_messages is not None and step.n_messages <= len(messages):
            base = {k: v for k, v in line.request_base.items() if k != format.messages_key}
            opening = json.dumps({**base, format.messages_key: []}).removesuffix("]}")
            body = opening + ",".join(messages[: step.n_messages]) + "]}"
        else:
            raise LogError(f"{place}: needs `request`, or `n_messages` within `messages`")
        model = step.model or line.model or ""
        yield Step(format.id, model, body.encode(), step.input_tokens, place=place)
