import pytest

from ctxbudget.core import conversation, policy, usage
from ctxbudget.core.stored import state
from ctxbudget.core.verdicts import rules
from ctxbudget.v1 import budget_pb2 as pb

WIRE_ENUMS = {
    rules.Action: pb.Action,
    rules.Cause: pb.Cause,
    state.Source: pb.Source,
    state.Rejection: pb.AnchorRejection,
    state.LimitKind: pb.LimitKind,
    state.Basis: pb.LimitBasis,
    policy.WindowSource: pb.WindowSource,
    policy.Partition: pb.Partition,
    usage.FailureKind: pb.FailureKind,
    conversation.Format: pb.Format,
    conversation.Role: pb.Role,
}


@pytest.mark.parametrize("inner", WIRE_ENUMS)
def test_the_cores_enums_are_numbered_as_on_the_wire(inner):
    wire = WIRE_ENUMS[inner]
    prefix = wire.Name(0).removesuffix("UNSPECIFIED")
    expected = {name.removeprefix(prefix): number for name, number in wire.items() if number}
    assert {member.name: member.value for member in inner if member} == expected
