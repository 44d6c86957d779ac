"""`run`, as a wrapper: what the command gets, and what comes back from it."""

import json
import os
import pty
import select
import signal
import subprocess
import sys

import pytest

from tests.proxy.process import COMMAND, POST, environment


def around(script, *arguments, flags=()):
    return [*COMMAND, "run", *flags, "--", sys.executable, "-u", "-c", script, *arguments]


def finished(command, env=None, **options):
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    return subprocess.run(command, env=environment(**env or {}), **options)


def test_the_users_base_urls_become_the_upstreams_and_a_line_says_what_was_done(upstream, tmp_path):
    env = {"OPENAI_BASE_URL": f"{upstream.url}/a/v1/", "ANTHROPIC_BASE_URL": f"{upstream.url}/b"}
    calls = ("OPENAI_BASE_URL", "/chat/completions", "ANTHROPIC_BASE_URL", "/v1/messages")
    done = finished(around(POST, *calls), env, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr == "ctxbudget: 2 model calls, none changed.\n"
    targets = [received.target for received in upstream.requests]
    assert targets == ["/a/v1/chat/completions", "/b/v1/messages"]


def test_the_closing_line_says_why_calls_went_unchecked(upstream):
    flags = [f"--upstream={upstream.url}", "--policy=rind", "--max-body-mb=1"]
    script = POST.replace("path, b", "path, b' ' * 2**20 + b")
    done = finished(around(script, "OPENAI_BASE_URL", "/chat/completions", flags=flags))
    assert "1 sent unchecked (its body is too large" in done.stderr


def test_the_command_has_our_input_and_gives_its_status():
    done = finished(around("print(input()); raise SystemExit(7)"), input="typed\n")
    assert (done.returncode, done.stdout) == (7, "typed\n")
    assert done.stderr == "ctxbudget: no model call came through the proxy.\n"


def test_a_command_that_is_not_there_ends_as_in_a_shell():
    done = finished([*COMMAND, "run", "no-such-agent", "--its-own-flag"])
    assert done.returncode == 127
    assert "cannot run no-such-agent" in done.stderr


def heed_signals():
    """A suite that runs in the background or under nohup starts with these ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def test_signals_are_passed_on_and_the_proxy_serves_until_the_command_ends(upstream):
    script = f"""
import signal, time
for number in (signal.SIGINT, signal.SIGHUP):
    signal.signal(number, lambda number, _: (exec({POST!r}, {{}}), print(number)))
print("ready")
time.sleep(120)
"""
    command = around(script, "OPENAI_BASE_URL", "/models", flags=[f"--upstream={upstream.url}"])
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(
        command, env=environment(), preexec_fn=heed_signals, **options
    ) as running:
        assert running.stdout.readline() == "ready\n"
        for number in (signal.SIGINT, signal.SIGHUP):
            running.send_signal(number)
            assert running.stdout.readline() == f"{number}\n"
        running.terminate()
        assert running.wait(60) == 128 + signal.SIGTERM
    assert [received.target for received in upstream.requests] == ["/v1/models"] * 2


def test_on_a_terminal_ctrl_c_comes_once_and_an_agent_can_suspend_itself():
    script = """
import os, signal, time
presses = []
signal.signal(signal.SIGINT, lambda *_: presses.append(1))
print("on a terminal:", os.isatty(0), os.isatty(1))
while not presses:
    time.sleep(0.01)
time.sleep(0.5)
print("presses:", len(presses))
os.kill(os.getpid(), signal.SIGTSTP)
print("read:", input("resumed"))
"""
    # The shell leads a session on the terminal, with job control, as a user's does.
    shell = ["bash", "-c", 'exec <>"$0" >&0 2>&0; set -m; "$@"; echo suspended; fg >/dev/null']
    ours, theirs = pty.openpty()
    shown = b""

    def expect(text):
        nonlocal shown
        while text not in shown:
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096)
        shown = shown.partition(text)[2]

    command = [*shell, os.ttyname(theirs), *around(script)]
    with subprocess.Popen(command, env=environment(), start_new_session=True) as running:
        try:
            expect(b"on a terminal: True True\r\n")
            os.write(ours, b"\x03")
            for text in (b"presses: 1\r\n", b"suspended\r\n", b"resumed"):
                expect(text)
            os.write(ours, b"more\n")
            expect(b"read: more\r\n")
            assert running.wait(60) == 0
        finally:
            os.close(ours)
            os.close(theirs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve"], "Missing option '--upstream'"),
        (["serve", "--upstream=api.openai.com"], "must be a URL such as"),
        (["serve", "--upstream=http://me:SECRET@127.0.0.1"], "no user, password or query"),
        (["serve", "--upstream=http://127.0.0.1:1", "--upstream=/=http://127.0.0.1:2"], "two"),
        (["serve", "--upstream=http://127.0.0.1", "--listen=:eighty"], "is not an address"),
        (["serve", "--upstream=http://127.0.0.1", "--listen=0", "--tls-key=none"], "--tls-cert"),
        (["run", "--context-window=0", "true"], "not in the range"),
        (["run", "--policy=nope", "true"], "unknown policy 'nope'"),
        (["serve", "--upstream=http://127.0.0.1:1", "--listen=0", "--policy=no"], "policy 'no'"),
        (["run", "--label=alone", "true"], "NAME=VALUE"),
        (["run", "--config=none.yaml", "true"], "none.yaml"),
        (["run", "--config=none.yaml", "--address=127.0.0.1:1", "true"], "do not apply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_flag_gets_one_clear_line(arguments, message):
    done = finished([*COMMAND, *arguments])
    assert done.returncode in (1, 2)
    assert done.stderr.splitlines()[-1].startswith("Error: ")
    assert message in done.stderr
    assert "SECRET" not in done.stderr and "Traceback" not in done.stderr


def test_the_log_goes_to_a_file_and_never_to_the_agents_terminal(upstream, tmp_path):
    upstream.respond = lambda exchange: exchange.drop()
    flags = [f"--upstream={upstream.url}", f"--log={tmp_path / 'log'}"]
    done = finished(around(POST, "OPENAI_BASE_URL", "/chat/completions", flags=flags))
    assert done.stderr.endswith("Bad Gateway\nctxbudget: 1 model call, 1 failed.\n")
    events = [json.loads(line)["event"] for line in (tmp_path / "log").read_text().splitlines()]
    assert "upstream failed" in events
