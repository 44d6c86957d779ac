"""Every parser as a function of bytes, reached through the service's own handlers.

A target raises unless the call gets an answer, or a status that blames the input.
"""

import asyncio
import json
import random
import zlib
from functools import cache
from types import SimpleNamespace

import msgspec
from grpc import StatusCode

from ctxbudget.core.fitting.job import MAX_CALLS
from ctxbudget.core.views.sealing import seal, unseal
from ctxbudget.engine import Engine
from ctxbudget.engine.fitting.progress import request_lock
from ctxbudget.formats import open_request
from ctxbudget.formats.digests import Digester
from ctxbudget.server.gate import Gate
from ctxbudget.server.memory import plan_memory
from ctxbudget.server.metrics import Metrics
from ctxbudget.server.service import SERVICE_NAME, BudgetService
from ctxbudget.server.settings import Settings
from ctxbudget.store.memory import MemoryStore
from ctxbudget.tenants import Config
from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting import histories
from tests.engine.fitting.rounds import SUMMARY, answered
from tests.failures.failure_wordings import REPORTED
from tests.support.agent import as_bytes, as_prompt
from tests.support.bodies import PROVIDER_FORMATS, encode, make_body

METHODS = [method.name for method in pb.DESCRIPTOR.services_by_name["BudgetService"].methods]
MODELS = ["gpt-4o", "claude-sonnet-4-5", "gemini-3-pro", "deepseek-chat", "unheard-of"]
POLICIES = ["default", "default", "rind", "dsh"]
FIT_WINDOW = 2_000
ANSWERS = {
    StatusCode.OK,
    StatusCode.INVALID_ARGUMENT,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.NOT_FOUND,
    StatusCode.PERMISSION_DENIED,
}
USAGES = [
    {"usage": {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 1}}, "choices": []},
    {"type": "response.completed", "response": {"usage": {"input_tokens": 9, "output_tokens": 1}}},
    {"type": "message_start", "message": {"usage": {"iterations": [{"input_tokens": 9}]}}},
    {"usageMetadata": {"promptTokenCount": 9, "thoughtsTokenCount": 1}, "candidates": []},
    {"metadata": {"usage": {"inputTokens": 9, "cacheReadInputTokens": 1}}, "stopReason": "x"},
]


class LocalService:
    """No sockets, so that a fuzzer sees the coverage and makes thousands of calls a second."""

    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._engine = Engine(MemoryStore(), metrics := Metrics(), 2**22)
        gate = Gate(100, plan_memory(Settings()), lambda _: asyncio.sleep(0, False))
        self._handlers = BudgetService(self._engine, Config(), metrics, gate).handlers()

    def call(self, method, request):
        """The status, and the response if there is one."""
        data = request if isinstance(request, bytes) else request.SerializeToString()
        handler = self._handlers.service(SimpleNamespace(method=f"/{SERVICE_NAME}/{method}"))
        statuses = [StatusCode.OK]
        context = SimpleNamespace(
            read=lambda: asyncio.sleep(0, data),
            time_remaining=lambda: None,
            set_code=statuses.append,
            set_details=str.encode,
        )
        reply = self._loop.run_until_complete(handler.stream_unary(None, context))
        assert statuses[-1] in ANSWERS, f"{method} failed with {statuses[-1]}"
        return statuses[-1], getattr(pb, f"{method}Response").FromString(reply)

    def decide(self, prompt, after=b"", **fields):
        fields = {"session_id": "s", "model": MODELS[0], **fields}
        return self.call("Decide", pb.DecideRequest(prompt=as_prompt(prompt, after), **fields))

    def record(self, ticket, **outcome):
        request = pb.RecordUsageRequest(session_id="s", ticket=ticket, **outcome)
        return self.call("RecordUsage", request)

    def forget(self):
        self.call("DeleteSession", pb.DeleteSessionRequest(session_id="s"))


service = cache(LocalService)


@cache
def sound_ticket():
    return service().decide(5000)[1].ticket


def with_checksum(data):
    return data + zlib.crc32(data).to_bytes(4)


def pick(choices, data, at):
    return choices[int.from_bytes(data[at : at + 1]) % len(choices)]


def request(data):
    fields = {"model": pick(MODELS, data, 1), "policy": pick(POLICIES, data, 2)}
    service().decide((pick(PROVIDER_FORMATS, data, 0), data[3:]), **fields)


def response(data):
    body = pb.ProviderResponse(format=int(pick(PROVIDER_FORMATS, data, 0)), body=data[1:])
    service().record(sound_ticket(), provider_response=body)


def failure(data):
    error = pb.ProviderError(status=pick([400, 0, 413, 429, 500], data, 0), body=data[1:])
    service().forget()
    service().record(sound_ticket(), provider_error=error)
    service().decide(5000)


def ticket(data):
    """Uses a forged ticket in every way, and then the state that it left behind."""
    forged, local = with_checksum(data), service()
    local.forget()
    statuses = {local.decide(100, forged)[0]}
    for outcome in (
        {"provider_error": pb.ProviderError(status=400, body=b"prompt is too long")},
        {"usage": pb.TokenUsage(uncached_input_tokens=5200, output_tokens=9)},
    ):
        status, recorded = local.record(forged, **outcome)
        statuses |= {status, local.decide(6000, recorded.next_ticket)[0]}
        local.call("Inspect", pb.InspectRequest(session_id="s"))
    return statuses


def _fit_to_the_end(format, body, first_answer=None, continuation=None, views=()):
    """Each round is answered, and whatever is said to fit must be a request that can be priced."""
    local, prompt, more = service(), as_prompt((format, body)), {}
    fields = {"session_id": "s", "model": histories.MODELS[format], "context_window": FIT_WINDOW}
    local.forget()
    if continuation:
        more = {"continuation": continuation, **answered(format, SUMMARY)}
    for _ in range(MAX_CALLS + 2):
        status, reply = local.call(
            "Fit", pb.FitRequest(prompt=prompt, views=views, **fields, **more)
        )
        if reply.status == pb.FIT_STATUS_FITS:
            assert local.decide((format, reply.body), **fields)[0] == StatusCode.OK
        if reply.status != pb.FIT_STATUS_SUMMARY_NEEDED:
            return status
        more = {"continuation": reply.continuation, **(first_answer or answered(format, SUMMARY))}
        first_answer = None
    raise AssertionError("the rounds do not end")


@cache
def _long_history(format):
    rng = random.Random(0)
    turns = [histories.User(histories.words(rng, 9), 0)]
    turns += [histories.Calls([histories.words(rng, 250)], 0, n == 1, "") for n in range(8)]
    return as_bytes(histories.write_body(format, turns, 300))


@cache
def sound_continuation():
    prompt = as_prompt((histories.CHAT, _long_history(histories.CHAT)))
    model = histories.MODELS[histories.CHAT]
    service().forget()
    request = pb.FitRequest(session_id="s", model=model, context_window=FIT_WINDOW, prompt=prompt)
    reply = service().call("Fit", request)[1]
    assert reply.status == pb.FIT_STATUS_SUMMARY_NEEDED
    return _opened(reply.continuation, [_continuation_lock()], b"continuation")


@cache
def sound_view():
    prompt = as_prompt((histories.CHAT, _long_history(histories.CHAT)))
    fields = {"session_id": "s", "model": histories.MODELS[histories.CHAT], "prompt": prompt}
    service().forget()
    request = pb.FitRequest(context_window=FIT_WINDOW, **fields)
    while (reply := service().call("Fit", request)[1]).summary_request:
        request.MergeFrom(
            pb.FitRequest(continuation=reply.continuation, **answered(histories.CHAT, SUMMARY))
        )
    return _opened(reply.views[-1].sealed, _view_locks(), b"v")


def _continuation_lock():
    return request_lock(("default", ("s", 0)), _long_history(histories.CHAT))


@cache
def _view_locks():
    prompt = open_request(histories.CHAT, _long_history(histories.CHAT))
    scope = {"tenant": "default", "session_name": "s", "host": "", "checkpoint": lambda: None}
    return [lock for lock, _ in Digester().history(prompt, **scope).all_locks()]


def _opened(sealed, locks, purpose):
    """What a caller that holds the history can read, and so can also forge."""
    keys = {lock.address: lock.key for lock in locks}
    record, _ = unseal(sealed, keys, purpose, msgspec.msgpack.Decoder())
    return msgspec.msgpack.encode(record)


def fit(data):
    _fit_to_the_end(pick(histories.FORMATS, data, 0), data[1:])


def summary(data):
    format, status = pick(histories.FORMATS, data, 0), pick([200, 200, 400, 429, 500], data, 1)
    answer = data[2:] if status == 200 else pb.ProviderError(status=status, body=data[2:])
    _fit_to_the_end(format, _long_history(format), first_answer=answered(format, answer))


def continuation(data):
    body = _long_history(histories.CHAT)
    sealed = seal(msgspec.Raw(data), [_continuation_lock()], b"continuation")
    return _fit_to_the_end(histories.CHAT, body, continuation=sealed)


def view(data):
    """The first byte chooses the lock, and so which messages the record is taken to be of."""
    lock, purpose = pick(_view_locks(), data, 0), pick([b"v", b"v", b"t"], data, 1)
    held = pb.View(
        name="trail" if purpose == b"t" else "a",
        sealed=seal(msgspec.Raw(data[2:]), [lock], purpose),
    )
    return _fit_to_the_end(histories.CHAT, _long_history(histories.CHAT), views=[held])


def call(data):
    service().call(pick(METHODS, data, 0), data[1:])


def _request_seeds():
    for index, format in enumerate(PROVIDER_FORMATS):
        for seed in range(len(MODELS)):
            yield bytes([index, seed, seed]) + encode(make_body(format, seed, steps=2, size=8))


def _response_seeds():
    return [bytes([index]) + as_bytes(usage) for index, usage in enumerate(USAGES)]


def _stream_seeds():
    for index, usage in enumerate(USAGES):
        event = json.dumps(usage).encode()
        headers = b"\x0b:event-type\x07\x00\x08metadata"
        lengths = (16 + len(headers) + len(event)).to_bytes(4) + len(headers).to_bytes(4)
        for stream in (
            b"event: e\ndata: %b\n\ndata: [DONE]\n\n" % event,
            b"[%b,\n%b]" % (event, event),
            b"%b\n%b\n" % (event, event),
            with_checksum(with_checksum(lengths) + headers + event),
        ):
            yield bytes([index]) + stream


def _failure_seeds():
    texts = [part for row in REPORTED for part in row if isinstance(part, str | dict)]
    return [b"\0" + as_bytes(text) for text in texts]


def _fit_seeds():
    return [bytes([n]) + _long_history(format) for n, format in enumerate(histories.FORMATS)]


def _summary_seeds():
    for index, format in enumerate(histories.FORMATS):
        yield bytes([index, 0]) + as_bytes(histories.write_response(format, SUMMARY))
        yield bytes([index, 2]) + b"prompt is too long: 1900 tokens > 1500 maximum"


def _call_seeds():
    blocks = [pb.Block(text="a"), pb.Block(image={"width": 9}), pb.Block(audio={"seconds": 1})]
    blocks += [pb.Block(tool_result={"call_id": "c", "blocks": blocks})]
    messages = [pb.Message(role=random.Random(n).randint(1, 4), blocks=blocks) for n in range(4)]
    prompt = as_prompt(pb.Conversation(system="s", tools_json='[{"name":"a"}]', messages=messages))
    sizes = {"context_window": 900, "max_output_tokens": 9, "tool_reserve_tokens": 9}
    decide = pb.DecideRequest(session_id="s", model="gpt-4o", prompt=prompt, **sizes)
    usage = {"uncached_input_tokens": 5000, "output_tokens": 9}
    record = pb.RecordUsageRequest(session_id="s", ticket=sound_ticket(), usage=usage)
    for index in range(len(METHODS)):
        yield from (bytes([index]) + each.SerializeToString() for each in (decide, record))


# Each target, and the sound inputs that a fuzzer starts from.
TARGETS = {
    "requests": (request, _request_seeds),
    "responses": (response, _response_seeds),
    "streams": (response, _stream_seeds),
    "failures": (failure, _failure_seeds),
    "tickets": (ticket, lambda: [sound_ticket()[:-4]]),
    "fits": (fit, _fit_seeds),
    "summaries": (summary, _summary_seeds),
    "continuations": (continuation, lambda: [sound_continuation()]),
    "views": (view, lambda: [bytes([n, 0]) + sound_view() for n in range(8)]),
    "calls": (call, _call_seeds),
}
