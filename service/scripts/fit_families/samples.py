"""Recorded requests as feature counts, beside what the provider reported for them."""

import gzip
import json
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ctxbudget.core.conversation import Citations, Format, Role
from ctxbudget.core.prompt import Prompt
from ctxbudget.formats import open_request
from ctxbudget.models import lookup
from ctxbudget.models.families import FamilyVariant, Replay, resolve
from ctxbudget.pricing.estimator import Outline, opens_turn
from ctxbudget.pricing.features import FeatureCounter, FeatureCounts, frame_features
from ctxbudget.pricing.running_totals import SettingPrice
from ctxbudget.pricing.tokenizers import counter_for
from ctxbudget.pricing.tokenizers.scripts import load_script_weights
from ctxbudget.pricing.totals import keeps_past_reasoning
from ctxbudget.pricing.traits import TRAITS

Features = Counter[str]


@dataclass(frozen=True)
class Sample:
    group: str  # what is left out together: a source project, or one run
    lineage: tuple[str, ...]
    features: Features
    reported: int


@dataclass(frozen=True)
class Run:
    steps: list[Sample]
    partial: bool  # the system prompt and tools were not logged


def read_texts(folder: Path, families: FamilyVariant, tokenizers: Container[str]) -> list[Sample]:
    samples = []
    for conversation in _lines(folder / "text.jsonl.gz"):
        for step in conversation["steps"]:
            lineage, prefixes = count_features(step, step["request"], families, tokenizers)
            samples.append(
                Sample(conversation["source"], lineage, prefixes[-1], step["input_tokens"])
            )
    return samples


def read_runs(folder: Path, families: FamilyVariant, tokenizers: Container[str]) -> list[Run]:
    runs = []
    for index, run in enumerate(_lines(folder / "runs.jsonl.gz")):
        request = {**run["request_base"], "messages": run["messages"]}
        lineage, prefixes = count_features(run, request, families, tokenizers)
        steps = [
            Sample(f"run {index}", lineage, prefixes[step["n_messages"]], step["input_tokens"])
            for step in run["steps"]
        ]
        runs.append(Run(steps, "partial_request" in run["flags"]))
    return runs


def _lines(path: Path) -> Iterator[Any]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def count_features(
    recording: dict[str, Any],
    request: object,
    families: FamilyVariant,
    tokenizers: Container[str] = (),
) -> tuple[tuple[str, ...], list[Features]]:
    """The request's families, and its features with none of its messages, with one, and so on."""
    format = Format[recording["format"].upper().replace("-", "_")]
    lineage = families.lineage(lookup(recording["model"]), format, tokenizers)
    style = resolve(lineage).style
    count = counter_for(style.tokenizer)
    if count is None:
        raise SystemExit(f"cannot load the {style.tokenizer} vocabulary")
    scripts = load_script_weights().get(style.scripts)
    counter = FeatureCounter(style, count, traits=TRAITS, scripts=scripts)
    prompt = open_request(format, json.dumps(request).encode())
    return tuple(node.name for node in lineage), list(_prefixes(prompt, counter, style.replay))


def _prefixes(prompt: Prompt, counter: FeatureCounter, replay: Replay) -> Iterator[Features]:
    """The meter's fold over features in place of prices. A test holds the two together."""
    messages = [prompt.parse_message(index) for index in range(prompt.message_count)]
    settings = {s.slot: s for key in prompt.settings for s in prompt.parse_setting(key)}
    modes = {int(slot): SettingPrice(setting.mode) for slot, setting in settings.items()}
    keeps_past = keeps_past_reasoning(replay, modes)

    kept: Features = Counter()
    for setting in settings.values():
        _add(kept, counter.setting(setting))
    leads_with_system = bool(messages) and messages[0].role is Role.SYSTEM
    outline = Outline(modes, leads_with_system, cites=False)
    yield _sum(kept, _frame(outline))

    reasoning: Features = Counter()
    previous, in_batch = None, False
    for message in messages:
        counted = counter.message(message)
        _add(kept, counted)
        if message.role not in (previous, Role.SYSTEM):
            kept["turn"] += 1
        previous = message.role
        if message.role is not Role.TOOL:
            in_batch = counted.traffic["call"] > 1
        elif in_batch:
            kept["batched_escapes"] += sum(result.escapes for _, result in counted.results)
        if opens_turn(message) and not keeps_past:
            reasoning.clear()
        reasoning.update(counted.reasoning)
        parts = (counted, *(result for _, result in counted.results))
        if any(Citations() in part.uncounted for part in parts):
            outline = outline._replace(cites=True)
        yield _sum(kept, reasoning, _frame(outline))


def _sum(*parts: Features) -> Features:
    total: Features = Counter()
    for part in parts:
        total.update(part)  # unlike +, it keeps negative counts
    return total


def _frame(outline: Outline) -> Features:
    return Counter(name for names in frame_features(outline) for name in names)


def _add(features: Features, counted: FeatureCounts) -> None:
    features.update(counted.content)
    features.update(counted.traffic)
    for _, result in counted.results:
        _add(features, result)
