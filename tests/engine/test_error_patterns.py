"""A tenant's own error wording, from its config to what `inspect` prints."""

from pathlib import Path

import pytest

from ctxbudget import config
from ctxbudget.cli.inspect import _learned
from ctxbudget.engine import Engine
from ctxbudget.server.handlers import Handlers
from ctxbudget.v1 import budget_pb2 as pb
from tests.support.agent import as_prompt

CONFIG = b"""
tenants:
  acme:
    error_patterns:
      - {match: "E4012 * over the quota of {limit} units", means: context_overflow}
"""
ERROR = b'{"error": {"message": "E4012: this call is over the quota of 48,000 units"}}'


@pytest.mark.parametrize(
    "outcome",
    [
        {"provider_error": pb.ProviderError(status=429, body=ERROR)},
        {"provider_response": pb.ProviderResponse(format=pb.FORMAT_OPENAI_CHAT, body=ERROR)},
    ],
    ids=["as an error", "inside a success"],
)
async def test_a_configured_wording_teaches_a_limit(outcome):
    tenant = config.parse({Path("config.yaml"): CONFIG}).tenants["acme"]
    request = pb.DecideRequest(session_id="s", model="gpt-4o", host="gw", prompt=as_prompt(50_000))
    async with Engine() as engine:
        service = Handlers(engine, tenant)
        ticket = (await service.Decide(request)).ticket
        await service.RecordUsage(pb.RecordUsageRequest(session_id="s", ticket=ticket, **outcome))
        assert (await service.Decide(request)).action == pb.ACTION_COMPACT
        *_, limit, evidence = _learned(await service.Inspect(pb.InspectRequest(session_id="s")))
    assert limit == ("Limit", "window 48,000: gpt-4o at gw declared as 128,000, session")
    assert evidence[1].startswith("stated ") and evidence[1].endswith("refused 50,000, met once")
