"""Plays runs and chats through a contender, and counts what its requests still hold."""

import json
import random
import re
from collections import Counter

from ctxbudget_client import recall_history
from tests.integrations.retention.provider import count
from tests.integrations.retention.runs import action_of, names_in, text_of

LONGEST_TYPED = 2_000
_INDEX = re.compile(r"<names>.*?</names>", re.DOTALL)
_NAMES_SAMPLED = 10


def _steps(messages):
    """The history before each of the assistant's turns, and that turn."""
    for index, message in enumerate(messages):
        if message["role"] == "assistant" and index and messages[index - 1]["role"] != "assistant":
            yield messages[:index], message


def _costs(provider):
    return Counter(
        bill=provider.bill, changes=provider.prefix_changes, summaries=provider.summaries
    )


def _missing_names(run, contender):
    """At each step after the first cut: the history, the request's text, and the names it lacks."""
    known, read = set(), 0
    for history, step in _steps(run.messages):
        for message in history[read:]:
            known |= names_in(text_of(message))
        read = len(history)
        sent = contender.send(history, text_of(step))
        if len(sent) < len(history):
            shown = "\n".join(map(text_of, sent))
            used = names_in(action_of(step)) & known
            yield history, shown, known, {name for name in used if name not in shown}


def score_run(run, contender):
    """The counts, and the largest share of the window that the index took."""
    tally, index_share = Counter(), 0
    for history, shown, _, missing in _missing_names(run, contender):
        typed = [history[index]["content"] for index in run.typed if index < len(history)]
        typed = [text for text in typed if len(text) <= LONGEST_TYPED]
        tally.update(steps=1, steps_missing=bool(missing), typed=len(typed))
        tally.update(typed_kept=sum(text in shown for text in typed))
        index_share = max(index_share, count("".join(_INDEX.findall(shown))) / run.window)
    tally.update(_costs(contender.provider))
    return tally, index_share


def score_recalls(run, contender):
    """Recalls each name that a step lacked and, at the end, some more that the request lacks."""
    tally, wanted = Counter(), []
    for history, shown, known, missing in _missing_names(run, contender):
        tally.update(_recall(contender, history, name) for name in sorted(missing))
        wanted = [name for name in sorted(known) if name not in shown]
    sample = random.Random(0).sample(wanted, min(len(wanted), _NAMES_SAMPLED))
    tally.update(_recall(contender, history, name) for name in sample)
    return tally


def _recall(contender, history, name):
    function = {"name": "recall_history", "arguments": json.dumps({"query": name})}
    call = {"id": "recall", "type": "function", "function": function}
    asking = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "recall", "content": recall_history(name)},
    ]
    answer = contender.branch([*history, *asking])[-1]["content"]
    return "recalled" if name in answer else "not_recalled"


def score_chat(chat, contender):
    """The chat is played turn by turn. Then each question is asked as its next message."""
    for history, step in _steps(chat.messages):
        contender.send(history, text_of(step))
    tally = _costs(contender.provider)
    for question, evidence in chat.questions:
        sent = contender.branch([*chat.messages, {"role": "user", "content": question}])
        tally.update(questions=1, evidence=any(evidence in text_of(each) for each in sent))
    return tally
