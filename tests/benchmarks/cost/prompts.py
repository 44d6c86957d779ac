"""A coding agent's requests, written with the text that ships with Python."""

import itertools
import json
import random
import re
import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

from ctxbudget.core.conversation import Format
from tests.support.bodies import MESSAGES_KEY, Call, Turn, write_body

MESSAGES = 200
BODY_BYTES = 460_000
MESSAGE_BYTES = 2_000
# Each copy of a body gets a serial number here, so that no cache has seen it.
MARK = "@@serial@@"

_serials = itertools.count(10**9)


@cache
def _corpus(kind):
    if kind == "prose":
        return "".join(topics.values())
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text("utf-8") for path in files)


def _text(rng, kind, length):
    start = rng.randrange(len(_corpus(kind)) - length)
    return f"{MARK} {_corpus(kind)[start : start + length]}"


def _body(format, seed, messages, result_length):
    rng = random.Random(seed)
    turns = [Turn("user", _text(rng, "prose", 600))]
    for step in range(messages // 2):
        arguments = {"target": f"src/module_{step}.py", "limit": 200}
        call = Call(f"call_{step}", "read_file", arguments, _text(rng, "code", result_length))
        turns += [Turn("assistant", _text(rng, "prose", 300), calls=[call])]
        turns += [Turn("results", calls=[call])]
    body = write_body(format, turns, _text(rng, "prose", 4_000))
    body["messages"] = body.pop("messages")[: messages - 1]
    body["messages"].append({"role": "user", "content": _text(rng, "prose", MESSAGE_BYTES)})
    return json.dumps(body).encode()


@cache
def whole(format=Format.OPENAI_CHAT, seed=0, scale=1):
    """Tool calls and their results, then a user's message, in BODY_BYTES times `scale`."""
    assert MESSAGES_KEY[format] == "messages"
    messages, guess = MESSAGES * scale, 3_600
    for _ in range(2):
        excess = len(_body(format, seed, messages, guess)) - BODY_BYTES * scale
        guess -= excess // (messages // 2)
    return _body(format, seed, messages, guess)


def never_seen(body):
    return body.replace(MARK.encode(), b"%d" % next(_serials))


def last_is_new(body):
    at = body.rindex(MARK.encode())
    return b"%s%d%s" % (body[:at], next(_serials), body[at + len(MARK) :])


@cache
def _single(seed):
    content = _text(random.Random(seed), "code", MESSAGE_BYTES)
    return json.dumps({"messages": [{"role": "user", "content": content}]}).encode()


def one_message():
    return never_seen(_single(next(_serials) // 2 % 1_000))


def with_a_step(body):
    """A body of `whole`, with a tool call and its result that no cache has seen."""
    result = json.loads(one_message())["messages"][0]["content"]
    call = Call(f"call_{next(_serials)}", "read_file", {"target": "src/main.py"}, result)
    return _with(body, Turn("assistant", calls=[call]), Turn("results", calls=[call]))


def with_a_question(body):
    """The same, with an answer and a message that the user has typed."""
    serial = next(_serials)
    words = _text(random.Random(serial), "prose", 200).replace(MARK, str(serial))
    question = f"What did we say of {' '.join(re.findall('[a-z0-9]+', words))}?"
    return _with(body, Turn("assistant", f"Step {serial} is done."), Turn("user", question))


def _with(body, *turns):
    messages = write_body(Format.OPENAI_CHAT, turns, "")["messages"]
    added = json.dumps([each for each in messages if each["role"] != "system"]).encode()
    return b"%s, %s}" % (body[: -len(b"]}")], added[len(b"[") :])


def summary():
    return never_seen(_text(random.Random(0), "prose", 4_000).encode()).decode()


def short_messages(count):
    messages = [{"role": "user", "content": f"{next(_serials)} said so."} for _ in range(count)]
    return json.dumps({"messages": messages}).encode()


def history_of(tokens):
    """About this many tokens, in the messages that `one_message` appends."""
    messages = [json.loads(one_message())["messages"][0] for _ in range(tokens // 465)]
    return json.dumps({"model": "gpt-4o", "messages": messages}).encode()
