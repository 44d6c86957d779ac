from pathlib import Path

import click

from ctxbudget.cli.display import failure
from ctxbudget.config import ConfigError, load
from ctxbudget.core.policy import BUILT_IN


@click.group("config")
def command() -> None:
    """Work with config files."""


@command.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
def check(files: tuple[Path, ...]) -> None:
    """Check FILES as `serve` would, later ones laid over earlier ones."""
    try:
        config = load(files)
    except ConfigError as error:
        raise failure(error) from None
    click.echo("The config is valid.")
    for tenant in config.tenants.values():
        keys = sum(owner is tenant for owner in config.tenants_by_digest.values())
        policies = ", ".join(name for name in tenant.policies if name not in BUILT_IN) or "none"
        click.echo(
            f"  tenant {tenant.name}: keys {keys}, policy {tenant.default_policy}, "
            f"mapped models {len(tenant.models)}, added policies: {policies}"
        )
        for budget in tenant.spend.budgets:
            click.echo(
                f"    budget: {budget.name}{', which only warns' if budget.warn_only else ''}"
            )
    if not config.has_keys:
        click.echo("It has no API keys, so every call is tenant 'default'.")
