"""The flags that `serve` and `run` share, and the Settings that they come to."""

import os
from pathlib import Path
from typing import Any

import click

from ctxbudget_client.proxy.settings import Settings

FILE = click.Path(dir_okay=False, path_type=Path)
_SECONDS = click.FloatRange(0, 86_400)
_SOME_SECONDS = click.FloatRange(0, 86_400, min_open=True)
_TOKENS = click.IntRange(1, 2**32 - 1)
_COUNT = click.IntRange(1)


def flag(name: str, text: str, *, prefix: str = "CTXBUDGET_PROXY_", **more: Any) -> click.Option:
    """An option that can be given as a variable too."""
    variable = prefix + name.partition("/")[0].upper().replace("-", "_")
    return click.Option(
        [f"--{name}"], help=text, envvar=variable, show_envvar=True, show_default=True, **more
    )


def _as_the_clients(name: str, text: str, **more: Any) -> click.Option:
    return flag(name, text, prefix="CTXBUDGET_", **more)


def _labels(_context: object, _option: object, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair[1:] for pair in pairs):
        raise click.BadParameter("write NAME=VALUE")
    named = (pair.split("=", 1) for pair in pairs)
    return {name.strip(): value.strip() for name, value in named}


# Each is the option of the same name of AsyncClient.transport.
_OPTIONS = [
    flag("observe", "Change nothing, and record what would have been done.", is_flag=True),
    flag("context-window", "Where it is not the catalogue's.", type=_TOKENS),
    flag("compact-at-tokens", "Compact at this count, though more would fit.", type=_TOKENS),
    flag("max-output-tokens", "Budget for this, not each request's own limit.", type=_TOKENS),
    flag(
        "tool-reserve-tokens",
        "The largest tool result that the next step may add.",
        type=click.IntRange(0, _TOKENS.max),
    ),
    flag("policy", "default, rind, dsh or a configured policy."),
    flag("model", "Count every request as for this model."),
    flag("host", "Who serves the models, where the upstream's URL does not say."),
    flag("label", "NAME=VALUE, for every session. Repeat it.", multiple=True, callback=_labels),
    flag("summaries/--no-summaries", "Without them, old history is dropped.", default=True),
    flag(
        "background-summaries/--no-background-summaries",
        "Prepare a summary before it is needed.",
        default=True,
    ),
    flag("summary-model", "A model of the same upstream, to write summaries."),
    flag("summary-timeout", "Seconds for a summary call.", type=_SOME_SECONDS, default=300),
    flag("shorten-user-messages", "For agents whose tool output comes as those.", is_flag=True),
]
# Each is the option of the same name of AsyncClient.
_CONNECTION = [
    _as_the_clients("tls-ca", "The service's authority, as a PEM file.", type=FILE),
    _as_the_clients("client-cert", "A PEM certificate, for mutual TLS.", type=FILE),
    _as_the_clients("client-key", "Its PEM key.", type=FILE),
    _as_the_clients("plaintext", "Use no TLS to the service.", is_flag=True),
    flag("timeout", "Seconds for a call to the service.", type=_SOME_SECONDS, default=10),
]
_ADDRESS = "The service, whose key is CTXBUDGET_API_KEY. Without one, it runs in this process."
_OTHERS = [
    flag("config", "With no address: the service's YAML file.", type=FILE, multiple=True),
    flag("tenant", "With no address: whose settings in that file to use."),
    flag("max-conversations", "How many to remember for each key.", type=_COUNT, default=1000),
    flag("max-body-mb", "A larger model call passes unchecked.", type=_COUNT, default=64),
    flag("max-held-mb", "Of all bodies together. Past it, 503.", type=_COUNT, default=512),
    flag(
        "keep-alive-seconds",
        "The silence after which a stream that waits for a summary is pinged; 0 for never.",
        type=_SECONDS,
        default=45,  # nginx and AWS's load balancers give up after 60
    ),
]
SHARED = [*_OPTIONS, _as_the_clients("address", _ADDRESS), *_CONNECTION, *_OTHERS]


def settings_of(given: dict[str, Any], *, one_user: bool) -> Settings:
    def values(options: list[click.Option]) -> dict[str, Any]:
        return {str(option.name): given[str(option.name)] for option in options}

    if given["address"] and (given["config"] or given["tenant"]):
        raise click.UsageError("--config and --tenant do not apply with the address of a service")
    if given["max_body_mb"] * 2 > given["max_held_mb"]:
        # A body may be held twice: as it came, and decompressed.
        raise click.UsageError("--max-held-mb must be at least twice --max-body-mb")
    options = values(_OPTIONS)
    options["labels"] = options.pop("label")
    return Settings(
        address=given["address"],
        api_key=os.environ.get("CTXBUDGET_API_KEY"),  # no flag, as any user can read those
        connection=values(_CONNECTION),
        options=options,
        one_user=one_user,
        **values(_OTHERS),
    )
