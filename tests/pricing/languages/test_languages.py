import msgspec
import pytest

from ctxbudget.models import lookup
from ctxbudget.models.families import load_families
from ctxbudget.pricing import linear
from ctxbudget.pricing.tokenizers import TOKENIZERS, scripts
from tests.pricing.languages.languages import COUNTS, TEXTS, TOKENIZER_OF, error, totals

OPEN_TOKENIZERS = ["gemini", "deepseek", "qwen", "mistral", "llama-3", "llama-4"]
# Without the exact extra.
KNOWN_MISSES = {
    ("claude-sonnet-4-5", "German"),
    ("claude-opus-4-8", "German"),
    ("deepseek-chat", "Thai"),
    ("mistral-large", "Thai"),
}


@pytest.mark.parametrize("model", TOKENIZER_OF)
def test_other_languages_are_priced_close_to_the_real_tokenizer(model):
    for language in TEXTS:
        allowed = 0.16 if (model, language) in KNOWN_MISSES else 0.12
        assert abs(error(model, language)) <= allowed, language


@pytest.mark.parametrize("model", TOKENIZER_OF)
def test_the_margin_covers_long_texts_in_other_languages(model):
    for language, text in TEXTS.items():
        long = totals("\n".join([text] * 100), model)
        assert long.local + long.margin >= 100 * COUNTS[TOKENIZER_OF[model]][language], language


@pytest.mark.parametrize("model", ["grok-4", "kimi-k2", "nobody-knows"])
@pytest.mark.parametrize("language", ["German", "Russian", "Japanese", "Arabic"])
def test_without_a_tokenizer_to_fit_to_the_margin_covers_all_the_open_ones(model, language):
    long = totals("\n".join([TEXTS[language]] * 100), model)
    assert long.local + long.margin >= 100 * max(COUNTS[name][language] for name in OPEN_TOKENIZERS)


def test_a_prompt_says_how_much_of_it_is_approximated():
    russian = totals(TEXTS["Russian"], "nobody-knows")
    assert russian.approximated == pytest.approx(russian.local, rel=0.1)
    assert not russian.real_tokenizer
    assert totals(TEXTS["German"], "nobody-knows").approximated > 100
    assert totals(TEXTS["English"] + " Café.", "nobody-knows").approximated == 0
    counted = totals(TEXTS["Russian"], "gpt-4o")
    assert (counted.approximated, counted.real_tokenizer) == (0, True)


def test_scripts_that_share_a_text_are_priced_apart():
    languages = ["Russian", "Greek", "Hindi", "English", "Japanese", "Korean"]
    mixed = totals(" ".join(TEXTS[language] for language in languages), "qwen3-32b")
    assert mixed.local == pytest.approx(sum(COUNTS["qwen"][each] for each in languages), rel=0.04)


def test_every_character_has_a_price_in_every_family():
    every_block = "".join(map(chr, range(0, 0x10000, 16)))
    latin = ["é" * 9, "ż" * 9, "ệ" * 9]
    for name, weights in scripts.load_script_weights().items():
        for text in [every_block, "中文", "ы", "ک", "ж", "ب"]:
            assert scripts.separate_scripts(text)[1].keys() <= weights.keys(), name
        assert {scripts.measure_latin(text)[0] for text in latin} <= weights.keys(), name
    named = {node.style.get("scripts", "") for node in load_families().walk()}
    assert named - {""} == scripts.load_script_weights().keys()


def test_the_name_follows_script_weights_and_tokenizers_but_not_margins(monkeypatch):
    def name_with(**changes):
        qwen = scripts.load_script_weights()["qwen"]
        changed = {"qwen": qwen | {"greek": msgspec.structs.replace(qwen["greek"], **changes)}}
        monkeypatch.setattr(linear, "load_script_weights", lambda: changed)
        return linear.LinearEstimator(lookup("qwen3-32b")).name

    before = name_with()
    assert name_with(margin_share=0.9) == before
    assert name_with(weights=(1, 0, 0, 0)) != before
    monkeypatch.setitem(TOKENIZERS, "cl100k_base", TOKENIZERS["cl100k_base"]._replace(version="2"))
    assert name_with() != before


def test_the_variants_for_ctok_mirror_claudes():
    def conditions(name):
        family = next(node for node in load_families().variants if node.name == name)
        return [
            (node.name.removesuffix("-exact"), node.model, node.style.get("replay"))
            for node in family.walk()
        ]

    assert conditions("claude-exact") == conditions("claude")
