"""The docs, held to the code."""

import re
from pathlib import Path

import msgspec
import pytest

from ctxbudget import config
from ctxbudget.cli import COMMANDS, serve
from ctxbudget.core.policy import BUILT_IN
from ctxbudget.replay.logs import read_log

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The notes that stand beside the code that they explain.
NOTES = [
    path
    for pattern in ("clients", "clients/*", "k8s", "service/**", "tests/*")
    for path in ROOT.glob(f"{pattern}/README.md")
]


def page(name):
    return (ROOT / "docs" / name).read_text()


def table(heading):
    """The rows under a heading of configure.md, by their first cell."""
    section = page("configure.md").partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = (line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `"))
    return {name.strip(" `"): [cell.strip() for cell in cells[:-1]] for name, *cells in rows}


def shown(value):
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:,g}" if isinstance(value, int | float) else value or ""


def example(name, language):
    return re.search(f"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def test_every_flag_is_listed_with_its_default():
    flags = {option.opts[0]: [shown(option.default)] for option in serve.command.params}
    assert table("Flags") == flags


@pytest.mark.parametrize(
    ("heading", "spec"),
    [
        ("The config file", config.FileSpec),
        ("Tenants", config.TenantSpec),
        ("Models", config.ModelSpec),
    ],
)
def test_every_config_key_is_listed_with_its_default(heading, spec):
    keys = {field.name: [shown(field.default)] for field in msgspec.structs.fields(spec)}
    assert table(heading) == keys


def test_the_built_in_policies_are_as_listed():
    assert table("Policies") == {
        key: [shown(getattr(policy, key, None)) for policy in BUILT_IN.values()]
        for key in config.PolicySpec.__struct_fields__
    }


def test_every_command_is_listed():
    assert set(re.findall(r"^\| `(\w+)", page("start.md"), re.MULTILINE)) == set(COMMANDS)


def test_the_example_files_load(tmp_path):
    loaded = config.parse({Path(): example("configure.md", "yaml").encode()})
    assert loaded.tenants["acme"].model("azure/prod-chat").window.size == 128_000
    log = tmp_path / "log.jsonl"
    log.write_text(example("results.md", "json"))
    assert [step.input_tokens for line in read_log(log) for step in line.steps()] == [8, 8]


def test_every_link_leads_somewhere():
    links = [
        (path, *link)
        for path in PAGES + NOTES
        for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(path))
    ]
    assert {f"docs/{path.name}" for path in PAGES[1:]} <= {name for _, name, _ in links}
    for path, name, anchor in links:
        target = path.parent / name if name else path
        assert target.exists(), (path.name, name)
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}
            assert anchor in slugs, (path.name, name, anchor)
