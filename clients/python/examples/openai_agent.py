"""A tool-using agent on OpenAI's SDK. ctxbudget is `http_client=`, and one optional tool."""

import json
import os
from typing import Any

import openai

from ctxbudget_client import Client, Format, recall_history, recall_tool

MODEL = os.environ.get("PROVIDER_MODEL", "stand-in")
TASK = "Read days 1 to 20 of the log, one at a time, and sum them up."
READ_LOG: Any = {
    "name": "read_log",
    "description": "Read one day of the harbour log.",
    "parameters": {"type": "object", "properties": {"day": {"type": "integer"}}},
}

provider = openai.OpenAI(
    base_url=os.environ.get("PROVIDER_URL", "http://127.0.0.1:8089") + "/v1",
    api_key=os.environ.get("PROVIDER_API_KEY", "none"),
    http_client=Client().http_client(on_event=print),
)


def read_log(day: int) -> str:
    return f"Day {day}: a ship came in, unloaded its grain and left with the tide.\n" * 100


messages: list[Any] = [{"role": "user", "content": TASK}]
for _ in range(100):
    response = provider.chat.completions.create(
        model=MODEL,
        max_completion_tokens=1000,
        tools=[{"type": "function", "function": READ_LOG}, recall_tool(Format.OPENAI_CHAT)],
        messages=messages,
    )
    answer: Any = response.choices[0].message
    if not answer.tool_calls:
        print(answer.content)
        break
    messages.append(answer)
    for call in answer.tool_calls:
        tool: Any = recall_history if call.function.name == "recall_history" else read_log
        result = tool(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
