"""An ordinary agent for each package, which knows nothing of ctxbudget.

Each is given the names that its snippet in docs/start.md defined, and returns its answer.
"""

import asyncio
import json
import subprocess
from pathlib import Path

from tests.integrations.job import DAYS, SYSTEM, TASK, read_log
from tests.support.llama_model import TOOLS

STEPS = range(DAYS + 1)
SCHEMA = {"type": "object", "properties": {"day": {"type": "integer"}}, "required": ["day"]}
FUNCTION = {"name": "read_log", "description": read_log.__doc__, "parameters": SCHEMA}
CHAT_TOOLS = [{"type": "function", "function": FUNCTION}]


def _chat_loop(complete):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    for _ in STEPS:
        message = complete(messages).choices[0].message
        if not message.tool_calls:
            return message.content
        (call,) = message.tool_calls
        result = read_log(**json.loads(call.function.arguments))
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]


def openai_chat(snippet, streamed):
    completions = snippet["openai"].chat.completions

    def complete(messages):
        if not streamed:
            return completions.create(model="gpt-4.1", messages=messages, tools=CHAT_TOOLS)
        with completions.stream(model="gpt-4.1", messages=messages, tools=CHAT_TOOLS) as stream:
            return stream.get_final_completion()

    return _chat_loop(complete)


def openai_responses(snippet, streamed):
    responses, items = snippet["openai"].responses, [{"role": "user", "content": TASK}]
    request = {
        "model": "gpt-6.1-sol",
        "instructions": SYSTEM,
        "tools": [{"type": "function", **FUNCTION}],
    }
    for _ in STEPS:
        response = responses.create(**request, input=items, stream=streamed)
        if streamed:
            response = list(response)[-1].response
        (item,) = response.output
        if item.type != "function_call":
            return response.output_text
        output = read_log(**json.loads(item.arguments))
        items += [item, {"type": "function_call_output", "call_id": item.call_id, "output": output}]


def anthropic_sdk(snippet, streamed):
    from anthropic import beta_tool

    runner = snippet["anthropic"].beta.messages.tool_runner(
        model="claude-sonnet-4-5",
        max_tokens=1024,
        system=SYSTEM,
        tools=[beta_tool(read_log)],
        messages=[{"role": "user", "content": TASK}],
        max_iterations=len(STEPS),
        stream=streamed,
    )
    return runner.until_done().content[0].text


def gemini_sdk(snippet, streamed):
    config = {"system_instruction": SYSTEM, "tools": [read_log]}
    config["automatic_function_calling"] = {"maximum_remote_calls": len(STEPS)}
    chat = snippet["gemini"].chats.create(model="gemini-2.5-pro", config=config)
    return (
        list(chat.send_message_stream(TASK))[-1].text if streamed else chat.send_message(TASK).text
    )


def langchain(snippet, streamed):
    from langchain.agents import create_agent

    agent = create_agent(snippet["model"], [read_log], system_prompt=SYSTEM)
    start = {"messages": [{"role": "user", "content": TASK}]}

    # Streamed through asyncio, so that both of the snippet's HTTP clients are used.
    async def stream():
        return [part async for part, _ in agent.astream(start, stream_mode="messages")]

    if streamed:
        return [part.text for part in asyncio.run(stream()) if part.text][-1]
    return agent.invoke(start)["messages"][-1].text


def agents_sdk(_, streamed):
    from agents import Agent, Runner, function_tool

    agent = Agent(
        name="clerk", instructions=SYSTEM, model="gpt-6.1-sol", tools=[function_tool(read_log)]
    )

    async def run():
        if not streamed:
            return await Runner.run(agent, TASK, max_turns=len(STEPS))
        result = Runner.run_streamed(agent, TASK, max_turns=len(STEPS))
        async for _ in result.stream_events():
            pass
        return result

    return asyncio.run(run()).final_output


def pydantic_ai(snippet, streamed):
    from pydantic_ai import Agent

    agent = Agent(snippet["model"], instructions=SYSTEM, tools=[read_log])

    async def stream():
        async with agent.run_stream(TASK) as result:
            return await result.get_output()

    return asyncio.run(stream()) if streamed else agent.run_sync(TASK).output


def _litellm_loop(streamed, **options):
    import litellm

    def complete(messages):
        answer = litellm.completion(messages=messages, tools=CHAT_TOOLS, stream=streamed, **options)
        return litellm.stream_chunk_builder(list(answer)) if streamed else answer

    return _chat_loop(complete)


def litellm_to_openai(_, streamed):
    return _litellm_loop(streamed, model="openai/gpt-4.1")


def litellm_router(_, streamed):
    """The gateway makes its calls this way."""
    import litellm

    deployment = {"model_name": "agent", "litellm_params": {"model": "openai/gpt-4.1"}}
    router = litellm.Router([deployment], num_retries=0)

    async def complete(messages):
        answer = await router.acompletion("agent", messages, stream=streamed, tools=CHAT_TOOLS)
        return litellm.stream_chunk_builder([each async for each in answer]) if streamed else answer

    with asyncio.Runner() as runner:
        return _chat_loop(lambda messages: runner.run(complete(messages)))


def litellm_to_anthropic(snippet, streamed):
    return _litellm_loop(streamed, model="anthropic/claude-sonnet-4-5", client=snippet["handler"])


def vercel(snippet, streamed):
    agent = Path(__file__).with_name("vercel").joinpath("agent.mjs").read_text()
    job = {"system": SYSTEM, "task": TASK, "streamed": streamed}
    job["logs"] = [read_log(day) for day in STEPS]
    done = subprocess.run(
        ["node", "--input-type=module", "--eval", snippet + agent],
        cwd=TOOLS / "integrations/vercel",
        input=json.dumps(job),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
