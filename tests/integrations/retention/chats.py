"""Long chats of small talk, with facts in them and a later question about each."""

import random
from pathlib import Path
from typing import NamedTuple

import yaml

MATERIAL = yaml.safe_load(Path(__file__).with_name("chats.yaml").read_text(encoding="utf-8"))
EXCHANGES = 300


class Chat(NamedTuple):
    messages: list[dict]
    questions: list[tuple[str, str]]  # each with its evidence


def write_chat(seed, facts):
    """Each fact stands in a turn as long as any other, so that no rule on length finds it."""
    rng = random.Random(seed)
    messages = []
    for _ in range(EXCHANGES):
        subject = rng.choice(MATERIAL["subjects"])
        for role in ("user", "assistant"):
            sentences = [_sentence(rng, role, subject) for _ in range(rng.randint(1, 3))]
            messages.append({"role": role, "content": " ".join(sentences)})

    exchanges = rng.sample(range(2, EXCHANGES, 2), len(facts))
    for exchange, (role, before, fact, _) in zip(exchanges, facts, strict=True):
        at = 2 * exchange + (role == "assistant")
        messages[at - 1]["content"] += f" {before}"
        aside = _sentence(rng, role, rng.choice(MATERIAL["subjects"]))
        messages[at]["content"] = f"{fact} {aside}"
    return Chat(messages, [(question, fact) for _, _, fact, question in facts])


def _sentence(rng, role, subject):
    return rng.choice(MATERIAL[role]).format(
        subject=subject,
        other=rng.choice(MATERIAL["subjects"]),
        time=rng.choice(MATERIAL["times"]),
        feeling=rng.choice(MATERIAL["feelings"]),
        doing=rng.choice(MATERIAL["doings"]),
    )


def chats(aside):
    """Every second fact is kept aside, and nothing was tuned on those."""
    facts = MATERIAL["facts"][aside::2]
    return [write_chat(seed, facts) for seed in range(3 * aside, 3 * aside + 3)]
