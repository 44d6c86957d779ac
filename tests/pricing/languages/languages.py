"""Texts that no fit has seen, with what the real tokenizers make of them.

`python -m tests.pricing.languages.languages` prints each family's error on each.
"""

import json
from pathlib import Path

import yaml

from tests.pricing.prices import price_conversation, said

TEXTS = yaml.safe_load(Path(__file__).with_name("languages.yaml").read_bytes())
COUNTS = json.loads(Path(__file__).with_name("language_counts.json").read_bytes())
TOKENIZER_OF = {
    "claude-sonnet-4-5": "claude-3",
    "claude-opus-4-8": "claude-4.7",
    "gemini-2.5-pro": "gemini",
    "gemma-3-27b": "gemini",
    "deepseek-chat": "deepseek",
    "qwen3-32b": "qwen",
    "mistral-large": "mistral",
    "llama-3.3-70b": "llama-3",
    "llama-4-scout": "llama-4",
}


def totals(text, model):
    return price_conversation(said(text), model=model).totals


def error(model, language):
    """Of the text alone, without the request's frame."""
    price = totals(TEXTS[language], model).local - totals("", model).local
    return price / COUNTS[TOKENIZER_OF[model]][language] - 1


if __name__ == "__main__":
    print(" " * 18, *(f"{language[:6]:>6}" for language in TEXTS))
    for model in TOKENIZER_OF:
        print(f"{model:18}", *(f"{error(model, language):+6.1%}" for language in TEXTS))
