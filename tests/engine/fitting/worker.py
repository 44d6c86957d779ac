"""A caller that remembers nothing: each request comes from a new process, with a new session id."""

import json
import re
import uuid

from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.histories import MODELS, write_response
from tests.engine.fitting.rounds import SUMMARY, Result
from tests.engine.fitting.validators import validate
from tests.support.agent import as_bytes, as_prompt


def as_answer(format, answer):
    """`answer` is a summary, a whole response, a ProviderError, or None for a call given up."""
    if answer is None or isinstance(answer, pb.ProviderError):
        return pb.SummaryAnswer(error=answer)
    if isinstance(answer, str):
        answer = write_response(format, f"<summary>{answer}</summary>")
    return pb.SummaryAnswer(response={"format": int(format), "body": as_bytes(answer)})


class Worker:
    """With `name` its session is named. With `keeps_views` it hands back those it was given."""

    def __init__(
        self, agent, format, summarize=lambda _: SUMMARY, name="", keeps_views=False, **abilities
    ):
        self.agent, self.format, self.summarize = agent, format, summarize
        self.name, self.abilities = name, {"parallel": True, **abilities}
        self.views = {} if keeps_views else None
        self.asked, self.rounds, self.waited_for = [], [], 0

    def begin(self, body, **fields):
        """The first round's request and answer."""
        request = {
            "session_id": self.name or uuid.uuid4().hex,
            "naming": pb.NAMING_UNSPECIFIED if self.name else pb.NAMING_PROPOSED,
            "abilities": {"caller_id": uuid.uuid4().hex, **self.abilities},
            "views": [{"name": name, "sealed": each} for name, each in (self.views or {}).items()][
                -8:
            ],
            "prompt": as_prompt((self.format, body)),
            "model": MODELS[self.format],
            **self.agent.fields,
            **fields,
        }
        return request, self._call(request)

    def go_on(self, request, reply):
        """Runs the summary calls of an answer, and those that follow. Gives the last answer."""
        while reply.summary_calls:
            bodies = [call.body for call in reply.summary_calls]
            for body in bodies:
                validate(self.format, body)
            self.asked += bodies
            self.rounds.append(len(bodies))
            answers = [as_answer(self.format, self.summarize(body)) for body in bodies]
            reply = self._call(
                request | {"continuation": reply.continuation, "summary_answers": answers}
            )
        return reply

    def send(self, body, **fields):
        """One step. The result's body is what the provider gets."""
        before, (request, reply) = len(self.asked), self.begin(body, **fields)
        if reply.status == pb.FIT_STATUS_FITS and reply.summary_calls:
            assert self.go_on(request, reply).status == pb.FIT_STATUS_PREPARED
        else:
            self.waited_for += bool(reply.summary_calls)
            reply = self.go_on(request, reply)
        reply.body = reply.body or as_bytes(body)
        return Result(reply, self.asked[before:])

    def _call(self, request):
        reply = self.agent.call("Fit", **request)
        for view in reply.views if self.views is not None else ():
            self.views.pop(view.name, None)
            self.views[view.name] = view.sealed
        return reply


def with_drawn_ids(body, salt):
    """The same request, with call ids that look as a provider's do."""

    def drawn(found):
        return "call_" + uuid.uuid5(uuid.NAMESPACE_OID, f"{salt} {found[0]}").hex[:24]

    return json.loads(re.sub(r"call_\d+_\d+", drawn, json.dumps(body)))
