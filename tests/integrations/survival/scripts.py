"""Scripts that any agent can be led through: a recorded run under a hardship, or a made-up one."""

import json
import random
import re
import secrets
import uuid
from dataclasses import dataclass, replace

from ctxbudget.simulation.corpus import Tokenizer, passage

WINDOW = 16_000
MAX_OUTPUT = 1_000
HARDSHIPS = (
    "none",
    "128,000 declared",
    "the same, errors without numbers",
    "one result of six windows",
    "results turn to Russian",
    "one passing overflow",
)
# A mark such as "[#12r3]" stands in every few lines, so that one can tell who was shown what.
MARK = re.compile(r"\[#\w+\]")

_MARK_EVERY = 1_000
_TOKENIZER = Tokenizer(9, 3, 1)
# A longer reply would pass the output limit.
_LONGEST_REPLY = 2_000
_RUSSIAN = (
    "проверка завершилась неудачей потому что модуль не нашёл нужный файл настроек и вернул "
    "пустой список значений после чего сервер повторил запрос к базе данных записал предупреждение "
    "в журнал и продолжил обработку очереди без изменения исходного состояния приложения"
)


@dataclass(frozen=True)
class Step:
    text: str
    command: str
    result: str
    number: int = 0
    id: str = ""  # of its tool call


@dataclass(frozen=True, kw_only=True)
class Script:
    name: str
    system: str
    task: str
    steps: list[Step]
    window: int = WINDOW
    declared_window: int = WINDOW
    errors_have_numbers: bool = True
    passing_overflow_at: int | None = None


def step_of(mark):
    return int(re.search(r"\d+", mark)[0])


def script_of(run):
    """Each assistant message becomes one call of one tool, and all up to the next its result."""
    system, task, steps = "You are a coding agent.", "", []
    for message in run["messages"]:
        text, command = _text_and_command(message)
        if message["role"] == "system":
            system = text
        elif message["role"] == "assistant":
            command = command[:_LONGEST_REPLY]
            steps.append(Step(text[: _LONGEST_REPLY - len(command)], command, ""))
        elif steps:
            steps[-1] = replace(steps[-1], result=steps[-1].result + text)
        else:
            task += text
    return Script(name=run["id"], system=system, task=task, steps=steps)


def under(hardship, script):
    """The script with the hardship, which begins a third of the way in, and with its marks."""
    steps, start = list(script.steps), len(script.steps) // 3
    match HARDSHIPS.index(hardship):
        case 1:
            script = replace(script, declared_window=128_000)
        case 2:
            script = replace(script, declared_window=128_000, errors_have_numbers=False)
        case 3:
            every_result, length = "\n".join(step.result for step in steps), 6 * WINDOW * 3
            huge = (every_result * (length // len(every_result) + 1))[:length]
            steps[start] = replace(steps[start], result=huge)
        case 4:
            steps[start:] = (replace(step, result=_russian(step.result)) for step in steps[start:])
        case 5:
            script = replace(script, passing_overflow_at=start)
    return replace(script, steps=[_with_marks(step, number) for number, step in enumerate(steps)])


def made_up(steps, window, result_tokens):
    """A new conversation, each step of which adds a result of about this many tokens."""
    rng, name = random.Random(1), uuid.uuid4().hex
    made = []
    for number in range(steps):
        said, _ = passage(rng, "prose", 20, _TOKENIZER)
        result, _ = passage(rng, "code", result_tokens, _TOKENIZER)
        step = Step(said, f"cat src/part_{number}.py", result, id=secrets.token_hex(12))
        made.append(_with_marks(step, number))
    return Script(
        name=name,
        system="You are a coding agent.",
        task=f"Find out why the nightly migration {name} fails, and fix it.",
        steps=made,
        window=window,
        declared_window=window,
    )


def _with_marks(step, number):
    text, result = f"[#{number}a] {step.text}", _marked(step.result, f"{number}r")
    return Step(text, step.command, result, number, step.id or str(number))


def _marked(text, label):
    starts = range(0, len(text), _MARK_EVERY)
    pieces = (f"[#{label}{at // _MARK_EVERY}] {text[at : at + _MARK_EVERY]}" for at in starts)
    return f"{''.join(pieces)} [#{label}]"


def _russian(text):
    words = random.Random(text).choices(_RUSSIAN.split(), k=len(text))
    return " ".join(words)[: len(text)]


def _text_and_command(message):
    """From a Chat Completions message or an Anthropic one. Thinking and images are left out."""
    content = message.get("content") or ""
    commands = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    if isinstance(content, str):
        return content, " ".join(commands)
    commands += [json.dumps(block["input"]) for block in content if "input" in block]
    texts = [block.get("text") or _text_and_command(block)[0] for block in content]
    return "\n".join(filter(None, texts)), " ".join(commands)
