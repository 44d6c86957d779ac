"""In each package, one more tool lets an agent read again what a summary has lost."""

import asyncio
import json
import re

import pytest

from ctxbudget_client import Format, recall_history, recall_tool
from tests.integrations import job
from tests.integrations.agents import CHAT_TOOLS, FUNCTION, SCHEMA
from tests.integrations.job import DAYS, SYSTEM
from tests.integrations.provider import Provider
from tests.integrations.test_one_line import snippet_under

TASK = f"Read days 1 to {DAYS} of the log. Then tell me the pilot's berth."
BERTH = "88127"
TURNS = DAYS + 2


def read_log(day: int) -> str:
    """Read one day of the harbour log."""
    return job.read_log(day) + (f"The pilot moved to berth {BERTH}.\n" if day == 3 else "")


RUN = {"read_log": read_log, "recall_history": recall_history}


class ForgetfulProvider(Provider):
    """Its summaries leave the berth out. After the last day it looks for it, once."""

    def script(self, call, reply, history):
        call, reply = super().script(call, reply, history)
        if reply.text != job.ANSWER:
            return call, reply
        if "pilot berth" not in json.dumps(history):
            assert BERTH not in json.dumps(history)
            asking = {"tool": "recall_history", "arguments": {"query": "pilot berth", "ref": ""}}
            return call, reply._replace(text="", **asking)
        found = re.search(r"berth (\d+)", json.dumps(history[-1]))
        return call, reply._replace(text=found[1] if found else "I do not know.")


@pytest.fixture
def provider_class():
    return ForgetfulProvider


def openai_chat():
    completions = snippet_under("OpenAI SDK")["openai"].chat.completions
    tools = [*CHAT_TOOLS, recall_tool(Format.OPENAI_CHAT)]
    messages = [{"role": "user", "content": TASK}]
    for _ in range(TURNS):
        said = (
            completions.create(model="gpt-4.1", messages=messages, tools=tools).choices[0].message
        )
        if not said.tool_calls:
            return said.content
        (call,) = said.tool_calls
        result = RUN[call.function.name](**json.loads(call.function.arguments))
        messages += [said, {"role": "tool", "tool_call_id": call.id, "content": result}]


def openai_responses():
    responses = snippet_under("OpenAI SDK")["openai"].responses
    tools = [{"type": "function", **FUNCTION}, recall_tool(Format.OPENAI_RESPONSES)]
    items = [{"role": "user", "content": TASK}]
    for _ in range(TURNS):
        response = responses.create(model="gpt-6.1-sol", input=items, tools=tools)
        (item,) = response.output
        if item.type != "function_call":
            return response.output_text
        output = RUN[item.name](**json.loads(item.arguments))
        items += [item, {"type": "function_call_output", "call_id": item.call_id, "output": output}]


def anthropic_messages():
    create = snippet_under("Anthropic SDK")["anthropic"].messages.create
    tools = [{"name": "read_log", "input_schema": SCHEMA}, recall_tool(Format.ANTHROPIC_MESSAGES)]
    messages = [{"role": "user", "content": TASK}]
    for _ in range(TURNS):
        said = create(model="claude-sonnet-4-5", max_tokens=1024, messages=messages, tools=tools)
        (block,) = said.content
        if block.type != "tool_use":
            return block.text
        content = RUN[block.name](**block.input)
        result = {"type": "tool_result", "tool_use_id": block.id, "content": content}
        messages += [
            {"role": "assistant", "content": [block]},
            {"role": "user", "content": [result]},
        ]


def anthropic_tool_runner():
    from anthropic import beta_tool

    runner = snippet_under("Anthropic SDK")["anthropic"].beta.messages.tool_runner(
        model="claude-sonnet-4-5",
        max_tokens=1024,
        tools=[beta_tool(read_log), beta_tool(recall_history)],
        messages=[{"role": "user", "content": TASK}],
        max_iterations=TURNS,
    )
    return runner.until_done().content[0].text


def langchain():
    from langchain.agents import create_agent

    agent = create_agent(snippet_under("LangChain")["model"], [read_log, recall_history])
    return agent.invoke({"messages": [{"role": "user", "content": TASK}]})["messages"][-1].text


def pydantic_ai():
    from pydantic_ai import Agent

    model = snippet_under("Pydantic AI")["model"]
    return Agent(model, instructions=SYSTEM, tools=[read_log, recall_history]).run_sync(TASK).output


def agents_sdk():
    from agents import Agent, Runner, function_tool

    snippet_under("OpenAI Agents SDK")
    tools = [function_tool(read_log), function_tool(recall_history)]
    agent = Agent(name="clerk", instructions=SYSTEM, model="gpt-6.1-sol", tools=tools)
    return asyncio.run(Runner.run(agent, TASK, max_turns=TURNS)).final_output


AGENTS = (
    openai_chat,
    openai_responses,
    anthropic_messages,
    anthropic_tool_runner,
    langchain,
    pydantic_ai,
    agents_sdk,
)


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.__name__)
def test_one_call_brings_back_a_value_that_was_summarised_away(provider, agent):
    assert agent() == BERTH
    assert "call recall_history" in json.dumps(provider.calls[-1].request)
