"""Each snippet of docs/start.md, as it stands there, keeps its package's agent alive."""

import json
import re
from pathlib import Path

import pytest

from tests.integrations import agents
from tests.integrations.job import ANSWER, DAYS, TASK

PAGE = Path(__file__).parents[2] / "docs/start.md"
# Each agent, and the heading above its snippet.
HEADINGS = {
    agents.openai_chat: "OpenAI SDK",
    agents.openai_responses: "OpenAI SDK",
    agents.anthropic_sdk: "Anthropic SDK",
    agents.gemini_sdk: "Gemini SDK",
    agents.langchain: "LangChain",
    agents.agents_sdk: "OpenAI Agents SDK",
    agents.pydantic_ai: "Pydantic AI",
    agents.litellm_to_openai: "LiteLLM",
    agents.litellm_router: "LiteLLM",
    agents.litellm_to_anthropic: "LiteLLM",
    agents.vercel: "Vercel AI SDK",
}


def snippet_under(heading):
    """The names that a Python snippet defines when it is run, or any other's text."""
    found = re.search(rf"^#+ {heading}\n.*?^```(\w+)\n(.*?)^```", PAGE.read_text(), re.M | re.S)
    assert found, f"{PAGE.name} has no snippet under {heading!r}"
    language, code = found.groups()
    if language != "python":
        return code
    names = {}
    exec(code, names)
    return names


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("agent", HEADINGS, ids=lambda agent: agent.__name__)
def test_the_agent_survives_an_overflow_and_compactions(provider, agent, streamed, caplog):
    assert agent(snippet_under(HEADINGS[agent]), streamed) == ANSWER

    errors = [call.error for call in provider.calls if call.error]
    assert 1 <= len(errors) <= 2, errors
    assert all("exceed_context_size_error" in error for error in errors)
    summaries = [call for call in provider.calls if call.is_summary]
    assert 3 <= len(summaries) <= DAYS / 2
    assert all(call.streamed == streamed for call in summaries)
    steps = [call for call in provider.calls if not call.is_summary]
    assert [call.day for call in steps if call.day] == list(range(1, DAYS + 1))
    assert all(call.streamed == streamed and TASK in json.dumps(call.request) for call in steps)
    assert [each.message for each in caplog.records if each.name.startswith("ctxbudget")] == []


def test_without_the_line_the_agent_dies(provider):
    from openai import BadRequestError, OpenAI

    with pytest.raises(BadRequestError, match="exceeds the available context size"):
        agents.openai_chat({"openai": OpenAI()}, streamed=False)
