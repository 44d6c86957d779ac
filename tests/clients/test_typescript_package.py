import graphlib
import re
import shutil

import pytest

from tests.clients.harness import CLIENTS, HERE, run

MODULES = CLIENTS / "typescript/node_modules"
TYPED_USE = """
import type Anthropic from "@anthropic-ai/sdk";
import type OpenAI from "openai";
import { Action, Client, Format, recallTool } from "ctxbudget-client";
import type { InspectResponse } from "ctxbudget-client/v1";
const client = new Client();
const decision = await client.session("s", { format: Format.GEMINI }).decide({});
export const action: Action = decision.action;
export const seen: InspectResponse = await client.inspect({ sessionId: "s" });
export const fitting: typeof fetch = client.fetch({
  onEvent: ({ decision, remedy }) => (decision ?? remedy).explanation,
});
export const tools: [OpenAI.ChatCompletionTool, OpenAI.Responses.Tool, Anthropic.Tool] = [
  recallTool(Format.OPENAI_CHAT),
  recallTool(Format.OPENAI_RESPONSES),
  recallTool(Format.ANTHROPIC_MESSAGES),
];
const session = client.session("s", { format: Format.OPENAI_CHAT, host: "h", compactAtTokens: 9 });
export const sent: string = await session.send({ model: "m" }, async ({ model }) => model);
// @ts-expect-error
await client.inspect({ session: "s" });
"""


@pytest.fixture(scope="module")
def project(node_project):
    for sdk in ("openai", "@anthropic-ai"):
        (node_project / "node_modules" / sdk).symlink_to(MODULES / sdk)
    for script in HERE.glob("typescript_*"):
        shutil.copy(script, node_project)
    return node_project


@pytest.mark.parametrize("name", ["sdks", "fitting", "background"])
def test_its_cases_in_javascript_pass(name, project, service_env, provider_url):
    command = ("node", "--expose-gc", "--test-reporter=tap", f"typescript_{name}.mjs")
    report = run(*command, cwd=project, PROVIDER_URL=provider_url, **service_env)
    assert re.search(r"^# pass [1-9]\d*\n# fail 0\n# cancelled 0\n", report, re.MULTILINE)


def test_its_types_hold_in_a_strict_project(project):
    (project / "use.ts").write_text(TYPED_USE)
    flags = ["--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext"]
    assert run(MODULES / ".bin/tsc", *flags, "use.ts", cwd=project) == ""


def test_no_module_imports_itself_through_others():
    """Imports of types count too, which the lint rules for cycles pass over."""
    imports = {
        path: {
            (path.parent / f"{name}.ts").resolve()
            for name in re.findall(r'(?:from|import)\W+"(\.[^"]+)\.js"', path.read_text())
        }
        for path in (CLIENTS / "typescript/src").resolve().rglob("*.ts")
    }
    assert set().union(*imports.values()) == {path for path in imports if path.stem != "index"}
    graphlib.TopologicalSorter(imports).prepare()  # Raises CycleError, which names the modules.
