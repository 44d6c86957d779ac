"""Whatever the history and the summariser, what Fit returns is valid, fits, and is final."""

import json
import os
import random

import pytest

from ctxbudget.v1 import budget_pb2 as pb
from tests.engine.fitting.histories import (
    ANTHROPIC,
    CHAT,
    ENGLISH,
    FORMATS,
    MODELS,
    RUSSIAN,
    SYSTEM,
    Answer,
    Calls,
    User,
    messages_of,
    words,
    write_body,
)
from tests.engine.fitting.rounds import SUMMARY, fit
from tests.engine.fitting.validators import validate

SEEDS = range(int(os.environ.get("FIT_SEEDS", 16)))
REFUSED = pb.ProviderError(status=400, body=b'{"error": {"message": "Unsupported parameter."}}')
TOO_LONG = pb.ProviderError(status=400, body=b"Your input exceeds the context window.")


def random_turns(rng, window):
    def text(share):
        size = window * (rng.uniform(0.5, 3) if rng.random() < 0.04 else share * rng.random() ** 2)
        return words(rng, int(size) + 3, RUSSIAN if rng.random() < 0.1 else ENGLISH)

    def images():
        return rng.choice([0] * 12 + [1, 9])

    turns = [User(text(0.1), images())]
    for _ in range(rng.choice([0, 1, 4, 12, 30])):
        if rng.random() < 0.2:
            turns += [Answer(text(0.05)), User(text(0.1), images())]
        else:
            results = [text(0.2) for _ in range(rng.choice([1, 1, 1, 3]))]
            aside = text(0.02) if rng.random() < 0.1 else ""
            turns.append(Calls(results, images(), rng.random() < 0.5, aside))
    return turns


def summarisers(rng, window):
    return {
        "sound": lambda _: SUMMARY,
        "wordy": lambda _: words(rng, window),
        "empty": lambda _: "",
        "moody": lambda _: rng.choice([SUMMARY, SUMMARY, "", REFUSED, TOO_LONG]),
    }


@pytest.mark.parametrize("format", FORMATS)
def test_what_fit_returns_is_valid_fits_and_needs_no_more(caller, format):
    kinds = set()
    for seed in SEEDS:
        rng = random.Random(f"{format.name} {seed}")
        window = rng.choice([4_000, 8_000])
        turns = random_turns(rng, window)
        sent = json.dumps(write_body(format, turns, rng.choice([300, 1_000, window])), indent=1)
        validate(format, sent.encode())
        mood, summarize = rng.choice(list(summarisers(rng, window).items()))
        model = "claude-opus-5-5" if format is ANTHROPIC and seed % 2 else MODELS[format]
        agent, no_summaries = caller(window, model=model), rng.random() < 0.2

        options = {"no_summaries": no_summaries, "shorten_user_messages": True}
        result = fit(agent, format, sent, summarize, **options)
        reply, case = result.reply, (seed, mood, result.kinds, result.reply.decision.explanation)
        assert reply.status == pb.FIT_STATUS_FITS, case
        validate(format, reply.body)
        assert not (no_summaries and result.summary_requests)
        assert SYSTEM.encode() in reply.body
        if len(turns[0].text) < window // 10:
            assert turns[0].text in json.dumps(result.body, ensure_ascii=False), case
        before, after = messages_of(format, sent.encode()), messages_of(format, reply.body)
        for origin, message in zip(reply.origins, after, strict=True):
            assert origin == -1 or message == before[origin]

        decided = agent.decide((format, reply.body), generation=reply.generation, will_fit=True)
        assert (decided.action, decided.fit_needed) == (pb.ACTION_CONTINUE, False), case
        assert decided.measurement.tokens + decided.max_output_tokens <= window, case
        again = fit(agent, format, reply.body, generation=reply.generation, **options)
        assert (again.reply.body, again.kinds) == (reply.body, []), case
        assert (again.reply.generation, again.summary_requests) == (reply.generation, [])
        kinds.update(result.kinds)
    assert {"SHORTENED", "SUMMARIZED", "TURNS_DROPPED"} <= kinds


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("missing", [-1, -2, 1])
def test_the_validators_notice_a_missing_message(format, missing):
    body = write_body(format, [User("Go."), Answer("Why?"), User("So."), Calls(["a"])])
    del messages_of(format, body)[missing + (missing > 0 and format is CHAT)]
    with pytest.raises(AssertionError):
        validate(format, json.dumps(body).encode())
