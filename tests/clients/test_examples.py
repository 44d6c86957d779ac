import re
import sys

import pytest

from tests.clients.harness import CLIENTS, run, unique

EXAMPLES = {
    "openai": ("python", sys.executable, "examples/openai_agent.py"),
    "anthropic": ("python", sys.executable, "examples/anthropic_agent.py"),
    "own compaction": ("python", sys.executable, "examples/own_compaction.py"),
    "typescript": ("typescript", "npm", "run", "--silent", "example"),
    "go": ("go", "go", "run", "./examples/agent"),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_recovers_from_one_overflow_and_then_compacts_in_time(
    name, service_env, provider
):
    folder, *command = EXAMPLES[name]
    env = {"PROVIDER_URL": provider.url, "PROVIDER_MODEL": unique("model"), "PROVIDER_API_KEY": "x"}
    printed = run(*command, cwd=CLIENTS / folder, **service_env, **env)
    # A summary in the background may be told of at any time, even amid a streamed answer.
    lines = re.sub(r"(?i)summary(_call)?: .*\n", "", printed).strip().splitlines()
    assert lines[-1] == "In 20 days, 20 ships brought grain."
    # A request that went to Fit for a prepared summary is cut with no COMPACT before it.
    cuts = [sum(line.startswith(word) for line in lines) for word in ("COMPACT", "SUMMARIZED")]
    assert max(cuts) >= 2, "\n".join(lines)
    calls = provider.take()
    assert sum('"type": "error"' in call.reply for call in calls) == 1
    assert all(b"Read days 1 to 20" in call.raw for call in calls if not call.is_summary)


def test_the_guide_shows_the_loop_that_the_example_runs():
    guide = (CLIENTS.parent / "docs/clients.md").read_text()
    (loop,) = re.findall(r"```python\n(def ask\(.*?)```", guide, re.DOTALL)
    assert loop in (CLIENTS / "python/examples/own_compaction.py").read_text()
