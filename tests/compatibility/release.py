"""The last release, installed from git history into an environment of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.replicas import Replica, clean_environment

COMMIT = "0a06629"
ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = ROOT / ".tools" / f"release-{COMMIT}"
PYTHON = ENVIRONMENT / "bin" / "python"
SOURCE = ENVIRONMENT / "source"
SDKS = ("anthropic==2.25.0", "openai==3.76.1")  # as the release was tested with


def is_in_history():
    if not shutil.which("git"):
        return False
    lookup = ["git", "-C", ROOT, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    return subprocess.run(lookup, capture_output=True).returncode == 0


def install():
    """Install the release's service and Python client with its SDKs, unless an earlier run has."""
    finished = ENVIRONMENT / ".ready"
    if finished.exists():
        return
    subprocess.run([sys.executable, "-m", "venv", "--clear", ENVIRONMENT], check=True)
    SOURCE.mkdir()
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", COMMIT])
    subprocess.run(["tar", "-x", "-C", SOURCE], input=archive, check=True)
    packages = [SOURCE, SOURCE / "clients" / "python", *SDKS]
    subprocess.run([PYTHON, "-I", "-m", "pip", "install", "-q", *packages], check=True)
    finished.touch()


def output_of(python, *arguments, **env):
    """What a Python prints. Isolated mode keeps the working tree off the release's path."""
    done = subprocess.run(
        [python, "-I", *arguments], capture_output=True, text=True, env=clean_environment(**env)
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


class ReleasedReplica(Replica):
    """A replica that runs the release's code."""

    python = PYTHON

    def __init__(self, *arguments, env=None, **options):
        super().__init__(*arguments, env={**(env or {}), "PYTHONPATH": ""}, **options)
