"""The three commands. Each imports what it needs as it starts, so that `mcp` starts quickly."""

import asyncio
import logging
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from ctxbudget_client.proxy.flags import FILE, SHARED, flag, settings_of
from ctxbudget_client.proxy.logs import log_to

T = TypeVar("T")
_SECONDS = click.IntRange(0)


@click.group()
@click.version_option(package_name="ctxbudget-client")
def command() -> None:
    """Keeps any agent that takes a base URL inside its context window."""


@command.command(
    params=[
        flag(
            "upstream",
            "A provider's URL, or /PREFIX=URL for the paths below a prefix. Repeat it.",
            multiple=True,
            required=True,
        ),
        flag("listen", "The address for agents.", default="127.0.0.1:8787"),
        flag("tls-cert", "A PEM certificate chain, to serve agents over HTTPS.", type=FILE),
        flag("tls-key", "Its PEM key.", type=FILE),
        flag("metrics-listen", "An address for /metrics, /healthz and /readyz."),
        flag(
            "drain-delay-seconds", "After SIGTERM, still take requests.", type=_SECONDS, default=0
        ),
        flag("drain-seconds", "Then wait for those under way.", type=_SECONDS, default=120),
        *SHARED,
    ]
)
def serve(**given: Any) -> None:
    """Serve as the base URL of agents, in front of their providers."""
    from ctxbudget_client.proxy import server
    from ctxbudget_client.proxy.app import Proxy
    from ctxbudget_client.proxy.tenants import check_policy
    from ctxbudget_client.proxy.upstreams import Upstreams

    async def until_stopped() -> None:
        with _starting():
            settings, upstreams = settings_of(given, one_user=False), Upstreams(given["upstream"])
            await check_policy(settings)
            bound, monitored = server.listener(given["listen"]), None
            if given["metrics_listen"]:
                monitored = server.listener(given["metrics_listen"])
            tls = server.tls_context(given["tls_cert"], given["tls_key"])
            proxy = Proxy(settings, upstreams)
        await server.serve_until_stopped(
            proxy,
            bound,
            monitored,
            tls=tls,
            delay_seconds=given["drain_delay_seconds"],
            drain_seconds=given["drain_seconds"],
        )

    log_to(logging.StreamHandler())
    _run_loop(until_stopped())


@command.command(
    context_settings={"allow_interspersed_args": False},
    params=[
        flag("upstream", "The provider's URL, in place of the one that the agent would use."),
        flag("recall/--no-recall", "Give the agent the tool recall_history.", default=True),
        flag("log", "A file for the proxy's log, which otherwise is not kept.", type=FILE),
        *SHARED,
    ],
)
@click.argument("agent", nargs=-1, required=True, metavar="-- COMMAND...")
def run(agent: tuple[str, ...], log: Path | None, **given: Any) -> None:
    """Run a command with a proxy of its own, and end with the command's exit status.

    It knows claude, codex, opencode, pi, aider and mini. Any other command is given the usual base
    URL variables. A base URL that you had set stays in use, as the upstream.
    """
    from ctxbudget_client.proxy import agents, child, server
    from ctxbudget_client.proxy.app import Proxy
    from ctxbudget_client.proxy.tenants import check_policy

    async def around_the_agent() -> int:
        with _starting():
            log_to(logging.FileHandler(log) if log else logging.NullHandler())
            settings, bound = settings_of(given, one_user=True), server.listener("127.0.0.1:0")
            await check_policy(settings)
            launch = agents.prepare(
                agent,
                proxy_url=f"http://{server.address_of(bound)}",
                upstream=given["upstream"],
                recall=given["recall"] and not given["observe"],
            )
            proxy = Proxy(settings, launch.upstreams)
        try:
            async with server.serving(proxy, bound):
                status = await child.run(launch.command, launch.env)
        finally:
            await proxy.close()
            launch.clean_up()
        click.echo(f"ctxbudget: {proxy.tally.in_a_line()}.", err=True)
        return status

    sys.exit(_run_loop(around_the_agent()))


@command.command()
def mcp() -> None:
    """Serve the tool recall_history over stdio, for an agent that goes through a proxy."""
    from ctxbudget_client.proxy import mcp

    mcp.serve(sys.stdin.buffer, sys.stdout.buffer)


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise click.ClickException(
            "give the --address of a service, or install the service's own package, which then "
            "runs in this process: in the repository, pip install ."
        ) from None
    except (ValueError, OSError) as error:
        raise click.ClickException(str(error)) from None


def _run_loop(work: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        raise click.ClickException("the proxy needs POSIX signals; on Windows, use WSL")
    import uvloop

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        return runner.run(work)
