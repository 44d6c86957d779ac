import sys
from pathlib import Path

import pytest

from ctxbudget import config


def parse(folder):
    text = f"tenants: {{default: {{models: {{mine: {{tokenizer: '{folder}'}}}}}}}}"
    return config.parse({Path("config.yaml"): text.encode()})


def test_a_tokenizer_folder_asks_for_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "minijinja", None)
    with pytest.raises(config.ConfigError, match=r"models\.mine\.tokenizer: needs the exact extra"):
        parse(tmp_path)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(config.ConfigError, match="absent: not a folder"):
        parse(tmp_path / "absent")
