import re
from pathlib import Path

import pytest
import yaml

from ctxbudget.config import ConfigError, load, parse
from ctxbudget.tenants import key_digest

KEY = key_digest("key")
VALID = f"""
policies:
  tight: {{extends: default, threshold_ratio: 0.7, retain_tokens: 8000}}
tenants:
  acme:
    api_keys: ["{KEY}"]
    policy: tight
    models:
      azure/prod-chat: {{like: gpt-4o, context_window: 128000}}
"""


def read(*texts):
    files = (text if isinstance(text, bytes) else text.encode() for text in texts)
    return parse({Path(f"{index}.yaml"): data for index, data in enumerate(files)})


def policy(**keys):
    return yaml.safe_dump({"policies": {"p": keys}})


def tenant(**keys):
    return yaml.safe_dump({"tenants": {"t": keys}})


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("tennants: {}", "tennants: unknown key"),
        ("version: 2", "version"),
        ("- a list", "the top level"),
        ("a: [", "0.yaml: line 1: not YAML"),
        ("tenants:\n  a: {}\n  a: {}", "line 3: 'a' is repeated"),
        ("tenants:\n  a: {}\n  A: {}", "tenants.A: differs"),
        ("tenants:\n  no: {}", "tenants: False is not text"),
        ("tenants: {é: {}}".encode("cp1252"), "save it as UTF-8"),
        (policy(treshold_ratio=0.5), "policies.p.treshold_ratio: unknown key"),
        (policy(threshold_ratio=0), "policies.p.threshold_ratio"),
        (policy(threshold_ratio=1.01), "policies.p.threshold_ratio"),
        (policy(threshold_ratio=float("nan")), "policies.p.threshold_ratio"),
        (policy(retain_ratio=0.1, retain_tokens=5), "retain_ratio and retain_tokens"),
        (policy(threshold_ratio=0.5, retain_ratio=0.5), "policies.p.retain_ratio"),
        (policy(extends="nope"), "policies.p.extends"),
        ("policies: {a: {extends: b}, b: {extends: a}}", "in a circle"),
        ("policies: {rind: {}}", "policies.rind: a built-in"),
        (VALID.replace("128000", "9000"), "policies.tight.retain_tokens: must stay below"),
        (tenant(policy="nope"), "tenants.t.policy"),
        (tenant(burst=5), "tenants.t.burst"),
        (tenant(api_keys=["ctxb_secret"]), "tenants.t.api_keys[0]"),
        (tenant(models={"m": {"like": "nothing-known"}}), "tenants.t.models.m.like"),
        (tenant(models={"m": {"context_window": 0}}), "tenants.t.models.m.context_window"),
        (f"operator_keys: [{KEY}]\n" + tenant(api_keys=[KEY]), "same key is in operator_keys"),
    ],
)
def test_an_error_names_its_key(text, named):
    with pytest.raises(ConfigError, match=re.escape(named)) as caught:
        read(text)
    assert "ctxb_secret" not in str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        VALID.encode("utf-8-sig"),
        VALID.encode("utf-16"),
        VALID.replace("\n", "\r\n"),
        VALID.replace(KEY, KEY.upper()),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(saved):
    assert read(saved) == read(VALID)


def test_a_later_file_is_laid_over_an_earlier_one():
    other = key_digest("other")
    config = read(VALID, f"tenants: {{acme: {{api_keys: ['{other}']}}}}")
    assert list(config.tenants_by_digest) == [other]
    assert config.tenants["acme"].policy("").threshold_ratio == 0.7


def test_a_tenants_policy_extends_a_shared_one_and_is_its_own():
    own = "tenants: {acme: {policies: {mine: {extends: tight, retain_ratio: 0.1}}}, globex: {}}"
    tenants = read(VALID, own).tenants
    mine = tenants["acme"].policy("mine")
    assert (mine.threshold_ratio, mine.retain_ratio, mine.retain_tokens) == (0.7, 0.1, None)
    assert "mine" not in tenants["globex"].policies


def test_an_empty_file_gives_the_default_tenant():
    assert list(read("").tenants) == ["default"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yaml: No such file"):
        load([tmp_path / "absent.yaml"])


@pytest.mark.parametrize("written", ["50000", "50_000", "050000", "5e4", "5.0e+4", '"50000"'])
def test_a_limit_is_read_as_people_write_it(written):
    budget = f"{{per: Tenant, period: Day, in_outage: Refuse, tokens: {written}}}"
    [budget] = read(f"tenants: {{t: {{budgets: [{budget}]}}}}").tenants["t"].spend.budgets
    assert (budget.name, budget.refuse_in_outage) == ("50,000 tokens a day for the tenant", True)


@pytest.mark.parametrize("written", ["50,000", "1,000,000"])
def test_a_number_with_commas_is_refused_for_them(written):
    with pytest.raises(ConfigError, match="line 1: write a number without commas"):
        read(f"tenants: {{t: {{budgets: [{{per: tenant, tokens: {written}}}]}}}}")


def test_one_user_gets_the_settings_of_a_files_only_tenant_though_it_has_no_key():
    assert read("tenants: {acme: {}}").tenant_for_one_user(None).name == "acme"
    assert read("tenants: {acme: {}, bolt: {}}").tenant_for_one_user(None).name == "default"
    assert read("tenants: {acme: {}}").tenant_for_one_user("bolt") is None
