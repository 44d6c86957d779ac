"""Calls that the simulated fleet does not make, for the panels that would otherwise be empty."""

import uuid
from functools import partial

from ctxbudget.v1 import budget_pb2 as pb
from tests.pricing import media_files
from tests.server.calls import bearer, decide_request
from tests.support.agent import Agent, as_bytes, as_prompt

MAX_IN_FLIGHT = 64
BUDGETS = [
    {"per": "tenant", "period": "day", "usd": 1_000},
    {"per": "label:user", "tokens": 20_000},
    {"per": "label:user", "tokens": 5_000, "warn_only": True},
]


def _fit_too_long(replica, key, session_id, **fields):
    roles = ["user", "assistant"] * 20 + ["user"]
    messages = [{"role": role, "content": "Low tide at noon. " * 200} for role in roles]
    prompt = as_prompt((pb.FORMAT_OPENAI_CHAT, {"model": "gpt-4o", "messages": messages}))
    fields |= {"session_id": session_id, "prompt": prompt, "context_window": 16_000}
    return Agent(replica, key=key).call("Fit", **fields)


def fit_without_summaries(replica, key):
    _fit_too_long(replica, key, uuid.uuid4().hex, no_summaries=True)


def observe_and_summarise(replica, key):
    """One history is observed, then summarised, and then served from its stored view."""
    fit = partial(_fit_too_long, replica, key, uuid.uuid4().hex)
    fit(observe=True)
    said = {"message": {"content": "<summary>The tide is low at noon.</summary>"}}
    body = as_bytes({"choices": [said], "usage": {"prompt_tokens": 9_000, "completion_tokens": 9}})
    answer = pb.ProviderResponse(format=pb.FORMAT_OPENAI_CHAT, body=body)
    fitted = fit()
    while fitted.status == pb.FIT_STATUS_SUMMARY_NEEDED:
        fitted = fit(continuation=fitted.continuation, summary_response=answer)
    fit()


def send_a_pdf(replica, key):
    """It needs a pricing thread and a reader process."""
    data = media_files.encoded(media_files.pdf(1, uuid.uuid4().hex))
    part = {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{data}"}}
    body = {"messages": [{"role": "user", "content": [part]}]}
    Agent(replica, key=key, model="gpt-4o").estimate((pb.FORMAT_OPENAI_CHAT, body))


def overspend(replica, key):
    """A user's calls pass one budget, and are stopped by another. One has no usage."""
    labels = {"user": uuid.uuid4().hex}
    agent = Agent(replica, key=key, model="gpt-4o", max_output_tokens=100, labels=labels)
    agent.record_response(agent.decide(6_000), pb.FORMAT_OPENAI_CHAT, b"")
    usage = pb.TokenUsage(uncached_input_tokens=3_000, cache_read_tokens=4_000, output_tokens=90)
    summary = {"purpose": pb.PURPOSE_COMPACTION, "reports_dropped": 1}
    agent.record(agent.decide(7_000), usage=usage, **summary)
    agent.decide(8_000)


def flood(replica, key):
    """More calls at once than a replica with MAX_IN_FLIGHT has places for."""
    request = decide_request(100, "flood", "gpt-4o")
    calls = [
        replica.stub.Decide.future(request, metadata=bearer(key), timeout=60)
        for _ in range(3 * MAX_IN_FLIGHT)
    ]
    for call in calls:
        call.code()
