"""The `ctxbudget` command. Each subcommand is a module, imported only when it is used."""

import io
import sys
from importlib import import_module

import click

COMMANDS = (
    "serve",
    "estimate",
    "fit",
    "inspect",
    "top",
    "spend",
    "reset",
    "delete",
    "replay",
    "demo",
    "config",
    "keygen",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ctxbudget")
def main() -> None:
    """Keep LLM agents inside their context windows."""
    # Names and labels may hold any character, whatever the terminal's encoding can show.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    import_module("ctxbudget.pricing.media").silence_libraries()
