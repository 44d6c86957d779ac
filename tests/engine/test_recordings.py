"""Real provider traffic through gRPC. The accuracy figures are in tests/cli/test_replay.py."""

from ctxbudget.replay.logs import read_log
from tests.support.agent import codes
from tests.support.recordings import recordings_folder


def test_a_recorded_run_stays_anchored_across_replicas(new_agent):
    runs = read_log(recordings_folder() / "runs.jsonl.gz")
    run = min((each for each in runs if each.step_count >= 30), key=lambda each: each.step_count)
    agent = new_agent()
    for index, step in enumerate(run.steps()):
        decided = agent.decide((step.format, step.body), model=step.model)
        assert index == 0 or abs(decided.measurement.tokens / step.input_tokens - 1) < 0.1
        assert agent.record(decided, step.input_tokens).anchored


def test_what_a_body_does_not_show_gets_a_warning(agent):
    for recording in read_log(recordings_folder() / "opaque.jsonl.gz"):
        warnings = set()
        for step in recording.steps():
            warnings |= codes(agent.estimate((step.format, step.body), model=step.model))
        assert warnings, (recording.id, recording.flags)
