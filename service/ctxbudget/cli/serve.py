import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ctxbudget.config import ConfigError
from ctxbudget.pricing import tokenizer_backend
from ctxbudget.server.logs import log, log_as_json
from ctxbudget.server.memory import return_freed_memory
from ctxbudget.server.replica import running
from ctxbudget.server.settings import Settings, StartupError

FILE = click.Path(dir_okay=False, path_type=Path)
SECONDS = click.FloatRange(0, 86_400)


def setting(name: str, text: str, **options: Any) -> Callable[[Any], Any]:
    return click.option(
        f"--{name.replace('_', '-')}",
        envvar=f"CTXBUDGET_{name.upper()}",
        show_envvar=True,
        show_default=True,
        help=text,
        **{"default": getattr(Settings, name, None), **options},
    )


@click.command("serve")
@setting("listen", "The gRPC address.")
@setting("metrics_listen", "The Prometheus address; empty for none.")
@setting("health_listen", "A second address with health alone and no TLS, for probes.")
@setting("config", "A YAML file, reloaded on change. Repeat to overlay.", type=FILE, multiple=True)
@setting("allow_unauthenticated", "Listen beyond loopback with no API keys.", is_flag=True)
@setting("redis_url", "Without one, state is kept in memory, for one replica.")
@setting("redis_password", "Replaces the URL's password.")
@setting("redis_wait_replicas", "Redis replicas that must hold a report.", type=click.IntRange(0))
@setting("redis_timeout_ms", "How long Decide waits for Redis.", type=click.IntRange(1))
@setting("tls_cert", "A PEM certificate chain, reloaded on change.", type=FILE)
@setting("tls_key", "Its PEM key.", type=FILE)
@setting("tls_client_ca", "Require client certificates from this authority.", type=FILE)
@setting(
    "max_in_flight", "Calls, queued or in hand, beyond which more are shed.", type=click.IntRange(1)
)
@setting("cache_mb", "The size of the caches.", type=click.IntRange(1))
@setting(
    "memory_limit_mb",
    "The memory that the replica may use, such as its pod's limit.",
    type=click.IntRange(1),
)
@setting(
    "max_connection_age_seconds",
    "Clients reconnect this often, and so find new replicas.",
    type=click.FloatRange(0.1, 86_400),
)
@setting("drain_delay_seconds", "After SIGTERM, serve this long with health off.", type=SECONDS)
@setting("drain_seconds", "Then give running calls this long.", type=SECONDS)
@setting(
    "log_level",
    "The least severe level that is logged.",
    default="info",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
)
def command(log_level: str, **options: Any) -> None:
    """Run one replica of the service."""
    log_as_json(log_level)
    return_freed_memory()
    # A pricing thread may hold the interpreter this long at each turn of the event loop.
    sys.setswitchinterval(0.0002)
    try:
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            runner.run(_serve(Settings(**options)))
    except (ConfigError, StartupError) as error:
        raise click.ClickException(str(error)) from None


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


async def _serve(settings: Settings) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    async with running(settings) as bound:
        # What start-up built lives for good; scanning it again would only add pauses.
        gc.freeze()
        store = "redis" if settings.redis_url else "memory"
        log(logging.INFO, "serving", **bound._asdict(), store=store, tokenizer=tokenizer_backend())
        await stop.wait()
    log(logging.INFO, "stopped")
