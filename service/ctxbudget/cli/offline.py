"""The options of the commands that need no server."""

from collections.abc import Callable
from pathlib import Path

import click

from ctxbudget.cli.display import failure
from ctxbudget.config import ConfigError, load
from ctxbudget.tenants import Tenant


def config_options(function: Callable[..., None]) -> Callable[..., None]:
    text = "A config file, for its policies and model mappings."
    function = click.option("--tenant", help="Whose settings in it to use.")(function)
    return click.option("--config", multiple=True, type=click.Path(path_type=Path), help=text)(
        function
    )


def configured_tenant(files: tuple[Path, ...], name: str | None) -> Tenant:
    try:
        config = load(files)
    except ConfigError as error:
        raise failure(error) from None
    if tenant := config.tenant_for_one_user(name):
        return tenant
    raise failure(f"--tenant: choose one of {', '.join(config.tenants)}")
