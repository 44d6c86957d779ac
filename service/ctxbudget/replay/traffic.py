"""From captured HTTP exchanges to conversations.

A capture mixes model calls with other traffic, and one agent's calls with another's. So each
exchange is first read as a model call or skipped, and then joins the conversation that it extends.
The bodies decide what an exchange is. Its URL gives only the host, and a model that they leave out.
"""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote, urlsplit

import xxhash

from ctxbudget.core.conversation import FormatId
from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.usage import Report
from ctxbudget.formats import by_name, open_request, read_response
from ctxbudget.formats.requests import RequestPrompt
from ctxbudget.replay.captures import Exchange
from ctxbudget.replay.recording import Recording, Skipped, Step

# Gemini, Vertex AI, Bedrock and Azure, in that order, name the model in the path.
_MODEL_IN_PATH = re.compile(r"/models/([^/]+):\w+$|/model/(.+)/[\w-]+$|/deployments/([^/]+)/")
# Harnesses move cache markers at each step, and turn a string into a typed block to hold one.
_NOT_CONTENT = frozenset({"cache_control", "cachePoint", "type"})


class _UnusableError(Exception):
    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


def conversations(exchanges: Iterable[Exchange], skipped: Skipped) -> list[Recording]:
    """The model calls among the exchanges, grouped. The others are added to `skipped`."""
    found: list[list[Step]] = []
    by_history: dict[bytes, list[Step]] = {}
    for exchange in exchanges:
        try:
            step, prompt = _read_call(exchange)
        except _UnusableError as error:
            skipped.add(error.reason, exchange.place + (error.detail and f" ({error.detail})"))
            continue
        *earlier, whole = _history_digests(step, prompt)
        extended = next((each for each in reversed(earlier) if each in by_history), None)
        if extended:
            steps = by_history.pop(extended)
        else:
            found.append(steps := [])
        steps.append(step)
        by_history[whole] = steps
    return [Recording(id=each[0].place, steps=each.copy, step_count=len(each)) for each in found]


def _read_call(exchange: Exchange) -> tuple[Step, RequestPrompt]:
    try:
        url = urlsplit(exchange.url)
    except ValueError:
        raise _UnusableError("with a malformed URL") from None
    in_path = _MODEL_IN_PATH.search(url.path)
    named = unquote(in_path[in_path.lastindex or 0]) if in_path else ""
    try:
        likeliest = open_request(None, exchange.request, exchange.model or named)
    except InvalidInputError as error:
        raise _UnusableError("that are not model calls", f"the body {error.cause}") from None

    prompt, report = _read_bodies(exchange, likeliest.format)
    if not report.usage or not report.usage.prompt_tokens:
        raise _UnusableError("that failed or have no usage in the response")
    if not report.usage.output_tokens and b"usage" not in exchange.response:
        raise _UnusableError("that only count tokens")
    if report.cumulative:
        raise _UnusableError("whose usage adds up several model calls")
    if not (model := exchange.model or prompt.model or named):
        raise _UnusableError("that name no model", "give the line a `url` or a `model`")
    step = Step(
        format=prompt.format,
        model=model,
        body=exchange.request,
        input_tokens=report.usage.prompt_tokens,
        host=url.netloc.rpartition("@")[2],
        place=exchange.place,
    )
    return step, prompt


def _read_bodies(exchange: Exchange, likeliest: FormatId) -> tuple[RequestPrompt, Report]:
    """A short request fits several formats, and then only the response tells which it is."""
    if not exchange.response:
        raise _UnusableError("whose response was not saved")
    problems = []
    for format in sorted(by_name().values(), key=lambda each: each.id != likeliest):
        try:
            prompt = open_request(format.id, exchange.request)
            report = read_response(format.id, exchange.response)
            _check_readable(prompt)
        except InvalidInputError as error:
            problems.append(error.cause)
        else:
            return prompt, report
    raise _UnusableError("that cannot be read as model calls", problems[0])


def _check_readable(prompt: RequestPrompt) -> None:
    prompt.check_whole()
    for index in range(len(prompt.messages)):
        prompt.parse_message(index)
    for key in prompt.settings:
        prompt.parse_setting(key)


def _history_digests(step: Step, prompt: RequestPrompt) -> Iterator[bytes]:
    """A digest of no messages, of the first, of the first two, and so on."""
    digest = xxhash.xxh3_128(json.dumps([step.format, step.model, step.host]).encode())
    yield digest.digest()
    for message in prompt.messages:
        texts = _texts(json.loads(bytes(message).decode("utf-8", "replace")))
        digest.update(json.dumps(texts).encode())
        yield digest.digest()


def _texts(message: object) -> list[str]:
    texts, pending = [], [message]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            pending += (value[key] for key in sorted(value.keys() - _NOT_CONTENT))
    return texts
