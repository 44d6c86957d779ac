"""A caller that takes Fit through its rounds."""

import json
from typing import NamedTuple

from ctxbudget.core.fitting.job import MAX_CALLS
from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.histories import MODELS, write_response
from tests.engine.fitting.validators import validate
from tests.support.agent import as_bytes, as_prompt

SUMMARY = "The work so far: files were read."


class Result(NamedTuple):
    reply: pb.FitResponse
    summary_requests: list[bytes]

    @property
    def kinds(self):
        names = (pb.RemedyKind.Name(remedy.kind) for remedy in self.reply.remedies)
        return [name.removeprefix("REMEDY_KIND_") for name in names]

    @property
    def body(self):
        return json.loads(self.reply.body)


def answered(format, answer):
    """The fields for the next round. `answer` is a summary, a whole response or a ProviderError."""
    if isinstance(answer, pb.ProviderError):
        return {"summary_error": answer}
    if isinstance(answer, str):
        answer = write_response(format, f"<summary>{answer}</summary>")
    body = as_bytes(answer)
    return {"summary_response": pb.ProviderResponse(format=int(format), body=body)}


def fit(agent, format, body, summarize=lambda _: SUMMARY, **fields):
    fields = {"session_id": agent.session_id, "model": MODELS[format], **agent.fields, **fields}
    prompt, asked, more = as_prompt((format, body)), [], {}
    while (reply := agent.call("Fit", prompt=prompt, **fields, **more)).summary_request:
        assert reply.status == pb.FIT_STATUS_SUMMARY_NEEDED
        validate(format, reply.summary_request)
        asked.append(reply.summary_request)
        assert len(asked) <= MAX_CALLS
        more = {
            "continuation": reply.continuation,
            **answered(format, summarize(reply.summary_request)),
        }
    return Result(reply, asked)
