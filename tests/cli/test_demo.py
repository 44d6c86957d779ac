import re
import sys
from pathlib import Path

from ctxbudget.cli.demo import README_LINE


def halves(run):
    alone, helped = " ".join(run("demo").split()).split("With ctxbudget")
    assert "provider is simulated" in alone
    assert "The agent died" in alone
    assert helped.count("refused: too long") == 1
    assert "A summary took the place of" in helped
    assert re.search(r" 14 [\d,]+ answered", helped)
    assert helped.endswith("The agent finished.")
    return alone, helped


def test_the_readmes_line_takes_an_agent_through_what_kills_it_alone(run, monkeypatch):
    monkeypatch.setenv("no_proxy", "")  # so that what the demo sets is undone
    _, helped = halves(run)
    assert README_LINE in helped
    assert README_LINE in (Path(__file__).parents[2] / "README.md").read_text()
    assert "was cut to its head and tail" in helped


def test_without_the_client_the_agent_survives_by_obeying_verdicts(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctxbudget_client", None)
    alone, _ = halves(run)
    assert "compacts by hand" in alone
