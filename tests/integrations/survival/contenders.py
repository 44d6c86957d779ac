"""The agents that are compared. Each follows a script to its end, and returns the last answer."""

from dataclasses import dataclass, replace

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_openai import ChatOpenAI

from ctxbudget_client import Client, Memory
from tests.integrations.survival.scripts import MAX_OUTPUT, Script
from tests.proxy.process import ProxyProcess


@dataclass(frozen=True, kw_only=True)
class Trial:
    script: Script
    model: str  # new for each trial, so that none gains from what another taught the service
    url: str
    client: Client | None


def _chat_model(trial, **options):
    return ChatOpenAI(
        model=trial.model,
        base_url=trial.url,
        api_key="none",
        max_tokens=MAX_OUTPUT,
        max_retries=0,
        http_socket_options=(),
        **options,
    )


def _run_langchain(script, model, middleware=()):
    def shell(step: int, command: str) -> str:
        """Run a command."""
        return script.steps[step].result

    agent = create_agent(model, [shell], system_prompt=script.system, middleware=middleware)
    start = {"messages": [{"role": "user", "content": script.task}]}
    return agent.invoke(start, {"recursion_limit": 10_000})["messages"][-1].text


def one_line(trial):
    # A shared memory would take this history for an earlier trial's, and reuse its summaries.
    options = {"context_window": trial.script.declared_window, "memory": Memory()}
    with trial.client.http_client(**options) as http_client:
        return _run_langchain(trial.script, _chat_model(trial, http_client=http_client))


def proxied(trial):
    """The agent knows only a base URL. Each trial has a proxy, with the engine in its process."""
    flags = (f"--upstream={trial.url}", f"--context-window={trial.script.declared_window}")
    with ProxyProcess(*flags) as proxy:
        return _run_langchain(trial.script, _chat_model(replace(trial, url=proxy.url)))


def middleware(trial, **settings):
    model = _chat_model(trial, profile={"max_input_tokens": trial.script.declared_window})
    settings = {"trigger": ("fraction", 0.8)} | settings
    return _run_langchain(trial.script, model, [SummarizationMiddleware(model, **settings)])


def tuned_middleware(trial):
    settings = {"trigger": ("fraction", 0.6), "keep": ("fraction", 0.2)}
    return middleware(trial, **settings, trim_tokens_to_summarize=None)
