"""Real requests hold blocks that no made-up history has. Fit must edit them too, or say why not."""

import json
from collections import Counter

import pytest

from ctxbudget.core.verdicts.answers import Cause
from ctxbudget.engine import Engine, ProviderRequest, ProviderResponse, Query
from ctxbudget.engine.fitting.messages import FitOptions, FitStatus
from ctxbudget.tenants import Tenant
from tests.engine.fitting.histories import write_response
from tests.support.recordings import format_of, read_recordings

SMALLEST = 2_500
NEVER_CUT = (Cause.SYSTEM_AND_TOOLS_TOO_LARGE, Cause.TAIL_TOO_LARGE)


@pytest.mark.parametrize("name", ["text", "media", "opaque"])
async def test_a_recorded_request_is_fitted_to_two_thirds_of_its_size(name):
    outcomes = Counter()
    async with Engine() as engine:
        for number, recording in enumerate(read_recordings(name)):
            step = recording["steps"][-1]
            if step["input_tokens"] < SMALLEST:
                continue
            format, window = format_of(step), step["input_tokens"] * 2 // 3
            query = Query(
                prompt=ProviderRequest(format, json.dumps(step["request"]).encode()),
                session_id=str(number),
                model=step["model"],
                context_window=window,
            )
            answer = ProviderResponse(
                format, json.dumps(write_response(format, "<summary>Done.</summary>")).encode()
            )
            fitted = await engine.fit(Tenant(), query)
            while fitted.status is FitStatus.SUMMARY_NEEDED:
                fitted = await engine.fit(
                    Tenant(), query, FitOptions(continuation=fitted.continuation, answers=[answer])
                )
            facts = fitted.estimated.assessment.facts
            if fitted.status is FitStatus.FITS:
                outcomes["edited"] += bool(fitted.remedies)
                assert facts.measurement.tokens <= window or b'"truncation"' in fitted.body
            elif fitted.verdict.cause not in NEVER_CUT:
                outcomes["left"] += 1
    assert outcomes["edited"] > 10 * outcomes["left"]
