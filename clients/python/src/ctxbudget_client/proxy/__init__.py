"""The command `ctxbudget-proxy`: the client's HTTP layer, for agents that take only a base URL.

The proxy has no rules about prompts. To read it, start from app.py, which is one request. Only the
command is public.
"""

import sys


def main() -> None:
    try:
        from ctxbudget_client.proxy.cli import command
    except ModuleNotFoundError as error:
        sys.exit(
            f"ctxbudget-proxy needs the client's extra 'proxy', and {error.name} is missing. "
            "In the repository, run: pip install './clients/python[proxy]'"
        )
    command(prog_name="ctxbudget-proxy")
