"""The command that `run` wraps, with the terminal, signals and exit status that it would have had.

It stays in our process group, so the terminal is as much its own as ours.
"""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

import click

_PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
# As shells have them.
_CANNOT_RUN, _NOT_FOUND, _SIGNALLED = 126, 127, 128


async def run(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Gives the status that a shell would report."""
    loop, child = asyncio.get_running_loop(), None

    def pass_on(number: int) -> None:
        # The terminal has sent it to the child too, and many agents quit on a second Ctrl-C.
        already_has_it = number in _FROM_THE_KEYBOARD and _in_the_foreground()
        if child is not None and child.returncode is None and not already_has_it:
            _kill(child.pid, number)

    for number in (*_PASSED_ON, *_FROM_THE_KEYBOARD):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup, for the child too
            loop.add_signal_handler(number, pass_on, number)
    try:
        # It gets the descriptors that we were given. Those that Python opened are not inherited.
        child = subprocess.Popen(command, env=env, close_fds=False)  # noqa: ASYNC220
    except OSError as error:
        click.echo(f"ctxbudget: cannot run {command[0]}: {error.strerror}", err=True)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
    child.returncode = await asyncio.to_thread(_wait, child.pid)
    return child.returncode if child.returncode >= 0 else _SIGNALLED - child.returncode


def _wait(pid: int) -> int:
    while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
        # An agent that reads Ctrl-Z as a key stops only itself, but the shell is waiting for us.
        if _in_the_foreground():
            signal.raise_signal(signal.SIGTSTP)
            _kill(pid, signal.SIGCONT)
    return os.waitstatus_to_exitcode(status)


def _kill(pid: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def _in_the_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
