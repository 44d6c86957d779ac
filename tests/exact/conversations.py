"""An agent's conversation in the Chat format, and ways to price it with a tokenizer folder."""

import dataclasses
import importlib.metadata
import json
import random
import shutil
from pathlib import Path

from ctxbudget.core.conversation import Format
from ctxbudget.formats import open_request
from ctxbudget.models import lookup
from ctxbudget.pricing import Meter, choose_estimator
from tests.pricing.languages.languages import TEXTS
from tests.support.bodies import SCHEMA, code, encode, prose
from tests.support.llama_model import tokenizer_folder

TOOLS = [
    {"type": "function", "function": {"name": name, "description": about, "parameters": SCHEMA}}
    for name, about in [
        ("read_file", "Reads a file."),
        ("run_shell_command", "Runs <cmd> & waits."),
    ]
]


def conversation(*, system=True, tools=True, most_calls=3, reasoning=False, turns=3):
    """Each turn is a question, two rounds of calls where there are tools, and an answer."""
    rng = random.Random(turns)
    messages = [{"role": "system", "content": prose(rng, 300)}] if system else []

    def assistant(text, **rest):
        thought = {"reasoning_content": prose(rng, 150)} if reasoning else {}
        return {"role": "assistant", "content": text, **thought, **rest}

    for turn in range(turns):
        messages.append({"role": "user", "content": rng.choice(list(TEXTS.values()))})
        for step in range(2 * tools):
            count = 1 + (turn + step) % most_calls
            calls = [_call(rng, f"call{turn:03}{step}{index}") for index in range(count)]
            messages.append(assistant("", tool_calls=calls))
            messages += [
                {"role": "tool", "tool_call_id": call["id"], "content": code(rng, 200)}
                for call in calls
            ]
        messages.append(assistant(prose(rng, 120)))
    messages.append({"role": "user", "content": "Thanks."})
    return {"messages": messages, **({"tools": TOOLS} if tools else {})}


def _call(rng, call_id):
    arguments = json.dumps({"target": prose(rng, 30), "limit": rng.randrange(500)})
    name = rng.choice(TOOLS)["function"]["name"]
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def steps(body):
    """The requests that an agent sends on the way to this one."""
    messages = body["messages"]
    for end, message in enumerate(messages, 1):
        answers_last = end == len(messages) or messages[end]["role"] == "assistant"
        if message["role"] in ("user", "tool") and answers_last:
            yield {**body, "messages": messages[:end]}


def folder_with(template, folder):
    """SmolLM2's tokenizer under another template."""
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(tokenizer_folder() / name, folder)
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    return folder


def price(layout, body, *, format=Format.OPENAI_CHAT, base=None, meter=None):
    model = dataclasses.replace(lookup("self-hosted"), own_tokenizer=layout)
    prompt = open_request(format, encode(body))
    return (meter or Meter(0)).start("acme", choose_estimator("family", model), prompt, base).run()


def real_template(name):
    """The path of a model's own template, of which TRL ships copies."""
    return Path(
        importlib.metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")
    )
