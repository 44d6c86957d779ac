"""Each package imports only those below it, and only the edge knows the transport."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import ctxbudget

ROOT = Path(ctxbudget.__file__).parent
RULES = {"core", "jsontext"}
BELOW_ENGINE = RULES | {"failures", "formats", "models", "pricing", "recall", "store", "tenants"}
BELOW_SERVER = BELOW_ENGINE | {"config", "engine", "v1"}
MAY_IMPORT = {
    "__init__": set(),
    "v1": set(),
    "core": set(),
    "jsontext": {"core"},
    "store": {"core"},
    "models": {"core"},
    "failures": RULES,
    "formats": RULES | {"failures"},
    "pricing": RULES | {"models"},
    "recall": {"core", "pricing"},
    "tenants": {"core", "failures", "models", "pricing"},
    "config": {"core", "failures", "models", "pricing", "tenants"},
    "engine": BELOW_ENGINE,
    "replay": BELOW_ENGINE | {"engine"},
    "simulation": {"v1"},
    "server": BELOW_SERVER,
    "embedded": BELOW_SERVER | {"server"},
    "cli": BELOW_SERVER | {"replay", "server", "simulation"},
    "__main__": {"cli"},
}
PACKAGES = sorted(
    {path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")}
)


def sources(package):
    files = [*(ROOT / package).rglob("*.py"), *ROOT.glob(f"{package}.py")]
    return [path.read_text() for path in files]


def imports(package):
    for node in (node for text in sources(package) for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_the_layers_below_it(package):
    used = {name[1] for name in imports(package) if name[0] == "ctxbudget"}
    assert used - {package} <= MAY_IMPORT[package]


def test_the_core_needs_no_library_but_msgspec():
    libraries = {name[0] for name in imports("core")} - sys.stdlib_module_names
    assert libraries == {"ctxbudget", "msgspec"}


@pytest.mark.parametrize("package", sorted(BELOW_ENGINE | {"engine"}))
def test_nothing_below_the_server_knows_its_transport(package):
    assert not {name[0] for name in imports(package)} & {"grpc", "google", "prometheus_client"}


def test_pricing_names_no_wire_format():
    assert not any("Format." in text for text in sources("pricing"))


def test_importing_the_engine_changes_no_logger_and_no_warning_filter():
    script = """
import logging, threading, warnings
filters = list(warnings.filters)
import ctxbudget.engine
loggers = [each for each in logging.root.manager.loggerDict.values() if hasattr(each, "level")]
assert not any(each.level or each.disabled for each in loggers)
assert not logging.root.handlers and logging.root.level == logging.WARNING
assert warnings.filters == filters and threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)
