"""Reading a tenant's ledger through gRPC, and agents whose calls are of a known size."""

from ctxbudget.tenants import key_digest
from ctxbudget.v1 import budget_pb2 as pb
from tests.server.calls import tenants
from tests.support.agent import Agent

OUTPUT = 100
# A thousand tokens of input cost a dollar.
PRICED = {"house": {"price": {"input": 1_000, "output": 2_000, "cache_read": 100}}}


def config_of(**settings):
    own = {name: {"models": PRICED, **each} for name, each in settings.items()}
    return {"operator_keys": [key_digest("operator")], **tenants(**own)}


def agent_of(replicas, tenant, **fields):
    return Agent(*replicas, key=tenant, **{"model": "house", "max_output_tokens": OUTPUT, **fields})


def spend(replicas, key, *group_by, **fields):
    return Agent(*replicas, key=key).call("GetSpend", group_by=group_by, **fields)


def tokens_by(replicas, key, *group_by, **fields):
    rows = spend(replicas, key, *group_by, **fields).rows
    return {" ".join(row.group[name] for name in group_by): row.spend.tokens for row in rows}


def call(agent, tokens, **fields):
    """One step that the budgets allow. It takes exactly `tokens`."""
    decided = agent.decide(tokens, **fields)
    assert decided.action == pb.ACTION_CONTINUE, decided.explanation
    agent.record(decided, tokens)
    return decided


def is_refused(agent, tokens, **fields):
    return agent.decide(tokens, **fields).action == pb.ACTION_OVER_BUDGET
