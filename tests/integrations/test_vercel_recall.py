"""The TypeScript client's recall tool, in Vercel's AI SDK."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.replicas import clean_environment

ROOT = Path(__file__).parents[2]
TYPED_USE = """
import type { ToolSet } from "ai";
import { recallToolSet } from "ctxbudget-client";
export const tools: ToolSet = { ...recallToolSet };
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "node_modules").symlink_to(ROOT / ".tools/integrations/vercel/node_modules")
    return tmp_path


def run(*command, cwd, **env):
    options = {"capture_output": True, "text": True, "timeout": 300}
    done = subprocess.run(command, cwd=cwd, env=clean_environment(**env), **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_fact_that_was_cut_comes_back_with_one_call(project, service):
    shutil.copy(ROOT / "tests/integrations/vercel/recall.mjs", project)
    shutil.copy(ROOT / "tests/clients/typescript_recall_model.mjs", project)
    answer = run("node", "recall.mjs", cwd=project, CTXBUDGET_ADDRESS=service.address)
    assert answer == "amber lantern\n"


def test_the_sdks_types_take_the_tool(project):
    (project / "use.mts").write_text(TYPED_USE)
    flags = ["--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext"]
    compiler = ROOT / "clients/typescript/node_modules/.bin/tsc"
    assert run(compiler, *flags, "use.mts", cwd=project) == ""
