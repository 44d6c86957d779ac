import base64
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ctok
import pytest

from ctxbudget.core.conversation import Format
from ctxbudget.models import lookup
from ctxbudget.pricing import choose_estimator
from ctxbudget.pricing.effort import Effort, NeedsThread
from ctxbudget.pricing.tokenizers import claude, counter_for
from tests.pricing.languages.languages import TEXTS
from tests.pricing.prices import price
from tests.support.bodies import code, prose

FRAGMENTS = [
    *" \t\n'\"./_-{}0129aZé\u0301中あ한🧠\uff0c。、\u2019²\u0967\u093eकЖж",
    *("   ", "\r\n", "'ll", "'s", "'S", "word", "HTTPServer", "12345", "上下文", "ab", "扡"),
]


@pytest.fixture
def counter():
    """One that remembers nothing yet."""
    return claude.ClaudeCounter("v3", counter_for("o200k_base"))


@pytest.fixture
def asked(monkeypatch):
    """The length of each text that ctok is given."""
    lengths, tile = [], claude.engine.tile
    monkeypatch.setattr(
        claude.engine, "tile", lambda text, model: lengths.append(len(text)) or tile(text, model)
    )
    return lengths


def noise(characters, seed=0):
    return base64.b64encode(random.Random(seed).randbytes(characters * 3 // 4)).decode()


@pytest.mark.parametrize(("name", "version"), [("claude-3", "3.0"), ("claude-4.7", "4.8")])
def test_counts_by_parts_equal_ctoks_own(name, version):
    rng, count = random.Random(0), counter_for(name)
    frame = ctok.token_count("x", version) - 1
    mixtures = ("".join(rng.choices(FRAGMENTS, k=rng.randint(1, 16))) for _ in range(3_000))
    for text in [*mixtures, *TEXTS.values(), prose(rng, 40_000), code(rng, 40_000)]:
        assert count(text) == ctok.token_count(text, version) - frame, ascii(text[:200])


@pytest.mark.parametrize(
    ("model", "version"),
    [("claude-sonnet-4-5", "3.0"), ("claude-opus-4-6", "3.0"), ("claude-opus-4-8", "4.8")],
)
def test_a_request_in_any_language_is_within_two_percent(model, version):
    for language, text in TEXTS.items():
        body = {"messages": [{"role": "user", "content": text}]}
        totals = price(Format.ANTHROPIC_MESSAGES, body, model).totals
        assert totals.local == pytest.approx(ctok.token_count(text, version), rel=0.02), language
        assert (totals.real_tokenizer, totals.approximated) == (True, 0)


def test_a_huge_text_is_sampled_at_a_bounded_cost(counter, asked, monkeypatch):
    text = noise(300_000)
    sampled = counter.count(text)
    assert sum(asked) < 150_000
    assert counter.count(text) == sampled, "what is remembered may not change a count"
    monkeypatch.setattr(claude, "_MOST_DISTINCT_CHARACTERS", len(text))
    assert sampled == pytest.approx(counter.count(text), rel=0.01)


@pytest.mark.parametrize("unit", ["a", " ", "中", "1", "🧠", "\ud83d"])
def test_ten_million_in_a_row_cost_little(unit, counter, asked):
    assert counter.count(unit * 10_000_000) > 10_000
    assert sum(asked) < 100_000


def test_what_is_remembered_is_bounded_and_holds_no_text(counter, monkeypatch):
    monkeypatch.setattr(claude, "_MOST_REMEMBERED", 1_000)
    text = noise(30_000)
    assert counter.count(text) == ctok.token_count(text) - 7
    (remembered,) = counter._remembered.values()
    assert 0 < len(remembered) <= 1_256
    assert {type(key) for key in remembered} == {int}


def test_one_tenants_words_are_no_quicker_for_another(counter, asked):
    def asks(tenant):
        asked.clear()
        Effort(tenant=tenant, on_loop=False).do(lambda: counter.count(TEXTS["German"]))
        return len(asked)

    first = asks("acme")
    assert (asks("acme"), asks("globex")) == (0, first)


def test_new_text_leaves_the_event_loop(counter):
    on_loop = Effort(tenant="acme", on_loop=True, allowed_seconds=0.002)
    with pytest.raises(NeedsThread):
        on_loop.do(lambda: counter.count(noise(30_000)))


def test_threads_agree_while_the_memory_turns_over(counter, monkeypatch):
    monkeypatch.setattr(claude, "_MOST_REMEMBERED", 300)
    texts = [noise(4_000, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(counter.count, texts)) == [ctok.token_count(t) - 7 for t in texts]


def test_ctok_is_loaded_only_to_count_and_can_be_ruled_out():
    def name_and_loaded(**environment):
        program = (
            "import sys; from ctxbudget import models, pricing; pricing.load_tokenizers();"
            "print(pricing.choose_estimator('family', models.lookup('claude-sonnet-4-5')).name,"
            "'ctok' in sys.modules)"
        )
        command = [sys.executable, "-c", program]
        return subprocess.check_output(command, env=os.environ | environment, text=True).split()

    name = choose_estimator("family", lookup("claude-sonnet-4-5")).name
    assert name.startswith("claude-4.5-exact@")
    assert name_and_loaded() == [name, "False"]
    assert name_and_loaded(CTXBUDGET_CTOK="0")[0].startswith("claude-4.5@")
