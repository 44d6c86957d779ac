"""The README's two ways in, in a new environment and with no server."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.proxy.process import POST, environment

ROOT = Path(__file__).parents[2]
ONE_LINE = """
import sys, httpx2
from ctxbudget_client import Client
http = Client.embedded().http_client(on_event=print)
http.post(sys.argv[1], json={"model": "gpt-4o", "messages": [{"role": "user", "content": "a"}]})
"""


def run(*command, **env):
    clean = {name: value for name, value in environment(**env).items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=clean, capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now."""
    folder = tmp_path_factory.mktemp("clone")
    for name in ("service", "clients/python"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), ("commit", "-m", "Add all")):
        run(*git, *command, GIT_CONFIG_GLOBAL=os.devnull)
    return folder


def from_the_clone(clone, _):
    return [clone, f"{clone}/clients/python[proxy]"]


def from_wheels(clone, folder):
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "-w",
        folder,
        clone,
        clone / "clients/python",
    )
    return [*folder.glob("ctxbudget-*.whl"), f"{next(folder.glob('ctxbudget_client-*'))}[proxy]"]


def from_a_git_url(clone, _):
    url = f"git+file://localhost{clone}"  # pip 23 takes no URL without a host
    return [url, f"ctxbudget-client[proxy] @ {url}#subdirectory=clients/python"]


@pytest.mark.parametrize("source", [from_the_clone, from_wheels, from_a_git_url])
def test_both_ways_in_work(source, clone, tmp_path, upstream):
    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    pip = (sys.executable, "-m", "pip", "--python", programs / "python")
    run(*pip, "install", "--no-compile", *source(clone, tmp_path))

    agent = (programs / "python", "-c", POST, "OPENAI_BASE_URL", "/chat/completions")
    done = run(programs / "ctxbudget-proxy", "run", "--", *agent, OPENAI_BASE_URL=upstream.url)
    assert done.stderr == "ctxbudget: 1 model call, none changed.\n"
    done = run(programs / "python", "-c", ONE_LINE, f"{upstream.url}/chat/completions")
    assert done.stdout.startswith("CONTINUE") and "Unchecked" not in done.stdout
    assert list(programs.parent.glob("lib/*/site-packages/ctxbudget_client/proxy/agents/*.js"))
