"""No spelling of a session id or of a label takes a call out of its budgets or the ledger."""

import pytest
from grpc import StatusCode

from ctxbudget.v1 import budget_pb2 as pb
from tests.conftest import PATIENT
from tests.engine.spend.ledgers import agent_of, call, config_of, is_refused, spend, tokens_by
from tests.support.agent import as_prompt, codes, refusal
from tests.support.replicas import Replica

HELLO = {"model": "house", "messages": [{"role": "user", "content": "Hello"}]}
PER_USER = {"budgets": [{"per": "label:user", "tokens": 1_000}]}
ODD = {
    "value": {"labels": {"user": "語" * 30}},
    "name": {"labels": {"user": "ann", "n" * 33: "x"}},
    "nameless": {"labels": {"user": "ann", "": "x"}},
    "nine": {"labels": {"USER": "ann"} | {f"A{n}": "x" for n in range(8)}},
    "thousands": {"labels": {"user": "ann"} | {f"a{n}": "x" * 20 for n in range(2_000)}},
    "session": {"labels": {"user": "ann"}, "session_id": "s" * 257},
    "blank": {"labels": {"user": "ann"}, "session_id": "\u00a0"},
}
CONFIG = config_of(
    **dict.fromkeys([*ODD, "unchecked", "lower", "filtered", "long"], PER_USER),
    upper={"budgets": [{"per": "label:User", "tokens": 1_000}], "ledger": {"labels": ["user"]}},
    spaced={"budgets": [{"per": "Label: User", "period": "Day", "tokens": 1_000}]},
)


@pytest.fixture(scope="module")
def one():
    with Replica(*PATIENT, config=CONFIG) as replica:
        yield [replica]


@pytest.mark.parametrize("tenant", ODD)
def test_a_call_with_names_past_the_limits_is_fitted_charged_and_held_to_its_budget(one, tenant):
    agent = agent_of(one, tenant, **ODD[tenant])

    def fit():
        prompt = as_prompt((pb.FORMAT_OPENAI_CHAT, HELLO))
        return agent.call("Fit", session_id=agent.session_id, prompt=prompt, **agent.fields)

    refusal(StatusCode.INVALID_ARGUMENT, agent.decide, 10)
    fitted = fit()
    assert fitted.status == pb.FIT_STATUS_FITS
    assert "NAMES_SHORTENED" in codes(fitted.decision)
    agent.record(fitted.decision, 1_000)
    assert list(tokens_by(one, tenant, "label:user").values()) == [1_000]
    assert fit().status == pb.FIT_STATUS_OVER_BUDGET
    assert is_refused(agent, 10, will_fit=True)
    agent.inspect()
    agent.call("DeleteSession", session_id=agent.session_id)
    refusal(StatusCode.NOT_FOUND, agent.inspect)


def test_long_values_that_begin_alike_are_charged_apart_even_if_unchecked(one):
    for tokens, ending in enumerate("aab", 1):
        sent = pb.UncheckedCall(id=str(tokens), labels={"user": "x" * 70 + ending})
        usage = pb.TokenUsage(output_tokens=10**tokens)
        agent = agent_of(one, "unchecked")
        agent.call("RecordUsage", session_id="s" * 300, unchecked=sent, usage=usage)
    by_user = tokens_by(one, "unchecked", "label:user")
    assert sorted(by_user.values()) == [110, 1_000]
    assert all(len(user) == 64 and user.startswith("x" * 47 + "~") for user in by_user)


def test_spend_is_found_by_the_names_that_its_call_gave(one):
    user, session_id = "u" * 80, "s" * 300
    agent = agent_of(one, "filtered", model="GPT-4o", session_id=session_id, labels={"user": user})
    call(agent, 500, will_fit=True)
    for name, value in {"label:User": user, "model": "GPT-4o", "session": session_id}.items():
        assert tokens_by(one, "filtered", "Tenant", where={name: value}) == {"filtered": 500}
        assert tokens_by(one, "filtered", "tenant", where={name: f"x{value}"}) == {}


def test_a_call_to_a_model_whose_name_is_too_long_to_check_is_charged(one):
    sent = pb.UncheckedCall(id="1", model="m" * 300, host="h" * 300)
    usage = pb.TokenUsage(output_tokens=70)
    agent_of(one, "long").call("RecordUsage", session_id="s", unchecked=sent, usage=usage)
    assert spend(one, "long").total.tokens == 70


@pytest.mark.parametrize("tenant", ["lower", "upper", "spaced"])
def test_a_labels_name_binds_in_any_letter_case_and_its_value_in_its_own(one, tenant):
    call(agent_of(one, tenant, labels={"USER": "ann"}), 800)
    for name in ("user", "User"):
        assert is_refused(agent_of(one, tenant, labels={name: "ann"}), 800)
    assert not is_refused(agent_of(one, tenant, labels={"user": "Ann"}), 800)
    assert spend(one, tenant).total.tokens == 800
