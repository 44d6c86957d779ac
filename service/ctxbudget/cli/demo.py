import asyncio
import os
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import click
import grpc
from click.core import ParameterSource
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from ctxbudget.cli.display import console, failure
from ctxbudget.cli.remote import Remote, remote_options
from ctxbudget.server.replica import running
from ctxbudget.server.settings import Settings
from ctxbudget.simulation import survivor
from ctxbudget.simulation.fleet import run_fleet
from ctxbudget.v1.budget_pb2_grpc import BudgetServiceStub

README_LINE = "OpenAI(http_client=Client().http_client())"


@click.command("demo")
@click.option("--agents", type=click.IntRange(1, 10_000), help="Run this many against --address.")
@click.option("--duration", type=click.FloatRange(0), help="Seconds. By default, until stopped.")
@click.option(
    "--pace", default=1.0, show_default=True, type=click.FloatRange(0), help="Seconds a step."
)
@remote_options
def command(remote: Remote, agents: int | None, duration: float | None, pace: float) -> None:
    """Show an agent dying of its context window and surviving it, or run a fleet of agents."""
    if agents:
        tally: Counter[str] = Counter()
        click.echo(f"Running {agents} agents against {remote.address}; the provider is simulated.")
        with remote.explained(), suppress(KeyboardInterrupt):
            asyncio.run(_fleet(remote, agents, pace, duration, tally))
        click.echo(", ".join(f"{name}: {count:,}" for name, count in tally.most_common() if count))
        if tally["failed calls"] and not tally["answered"]:
            raise failure(f"no call to {remote.address} succeeded")
        return
    source = click.get_current_context().get_parameter_source("address")
    if source is ParameterSource.COMMANDLINE or duration is not None:
        raise click.UsageError("--address and --duration go with --agents")
    asyncio.run(_scripted(remote))


def _service(remote: Remote, channel: grpc.aio.Channel) -> Any:
    stub = BudgetServiceStub(channel)  # type: ignore[no-untyped-call]
    methods = {name: remote.bind(stub, name) for name in ("Decide", "RecordUsage")}
    return SimpleNamespace(**methods)


async def _fleet(
    remote: Remote, agents: int, pace: float, duration: float | None, tally: Counter[str]
) -> None:
    async with remote.async_channel() as channel:
        await run_fleet(_service(remote, channel), agents, pace, duration, tally)


async def _scripted(remote: Remote) -> None:
    out = console()
    out.print(
        f"An agent reads files for {survivor.STEPS} steps. The provider is simulated, with a "
        f"tokenizer of its own, and serves {survivor.PROVIDER.window:,} tokens of a model that is "
        f"listed with {survivor.LISTED_WINDOW:,}."
    )
    # The server counts all that this process holds as its own, the agent and provider included.
    settings = Settings(listen="127.0.0.1:0", metrics_listen="", memory_limit_mb=2048)
    async with running(settings) as bound:
        server = f"With ctxbudget, a real server on {bound.listen}"
        if find_spec("ctxbudget_client") and find_spec("openai"):
            finished = await _with_sdk(out, bound.listen, server)
        else:
            own = replace(remote, address=bound.listen, plaintext=True)
            finished = await _by_verdicts(out, own, server)
    if not finished:
        raise failure("the agent should have finished with ctxbudget")


async def _with_sdk(out: Console, address: str, server: str) -> bool:
    out.print("One file is larger than the whole window.")
    os.environ["no_proxy"] = "127.0.0.1"  # a proxy could not reach the provider
    tell = partial(_tell, out)
    with survivor.serving_provider(tell) as url:
        run = partial(survivor.run_with_sdk, url)
        await _show(out, "Alone: OpenAI()", asyncio.to_thread(run, None, tell))
        return await _show(out, f"{server}: {README_LINE}", asyncio.to_thread(run, address, tell))


async def _by_verdicts(out: Console, remote: Remote, server: str) -> bool:
    out.print(
        "It compacts by hand, as Decide tells it to. With the packages ctxbudget-client and openai "
        f"installed, this shows {README_LINE} at work instead."
    )
    tell = partial(_tell, out)
    await _show(out, "Alone", survivor.run_by_verdicts(None, tell))
    async with remote.async_channel() as channel:
        return await _show(out, server, survivor.run_by_verdicts(_service(remote, channel), tell))


async def _show(out: Console, title: str, run: Awaitable[bool]) -> bool:
    out.print(f"\n{title}\n   step  tokens  provider", style="bold")
    if finished := await run:
        out.print("The agent finished.", style="bold green")
    else:
        out.print("The agent died at that step.", style="bold red")
    return finished


def _tell(out: Console, news: survivor.Call | str) -> None:
    if isinstance(news, str):
        out.print(Padding(news, (0, 0, 0, 9), expand=False), style="yellow")
        return
    answer = Text("refused: too long", "red") if news.refused else Text("answered", "green")
    out.print(Text.assemble(f"{news.step or 'summary':>7}  {news.tokens:6,}  ", answer))
