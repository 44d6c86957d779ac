"""Short ways to write messages and blocks in the providers' formats."""

import base64
import random

from ctxbudget.core.conversation import Format
from tests.pricing import media_files

CHAT, RESPONSES = Format.OPENAI_CHAT, Format.OPENAI_RESPONSES
ANTHROPIC, GEMINI, BEDROCK = Format.ANTHROPIC_MESSAGES, Format.GEMINI, Format.BEDROCK_CONVERSE
LONG = "The quick brown fox jumps over the lazy dog. " * 500  # about 5,000 tokens
ENCRYPTED = "Eq" + base64.b64encode(random.Random(0).randbytes(30_000)).decode()
# Padded, so that pricing it as text would show.
PNG = media_files.encoded(media_files.image(640, 480) + random.Random(0).randbytes(60_000))


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def system(*content, **fields):
    return {"role": "system", "content": list(content), **fields}


def tool_use(id, **fields):
    return {"type": "tool_use", "id": id, "name": "run", "input": {}, **fields}


def tool_result(id, content="ok", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": content, **fields}


def server_call(id, name="code_execution"):
    return {"type": "server_tool_use", "id": id, "name": name, "input": {}}


def server_result(id, content=(), kind="code_execution"):
    return {"type": f"{kind}_tool_result", "tool_use_id": id, "content": content}


def from_code(id):
    return {"type": "code_execution_20260120", "tool_id": id}


def item(kind, **fields):
    return {"type": kind, **fields}


def body_of(format, messages, **fields):
    return {{RESPONSES: "input", GEMINI: "contents"}.get(format, "messages"): messages, **fields}
