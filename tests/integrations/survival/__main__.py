"""Leads agents through the recorded runs under six hardships. See docs/results.md."""

import argparse
import os
import sys
import uuid
from collections import defaultdict
from contextlib import ExitStack

from ctxbudget_client import Client
from tests.integrations.loopback import serving
from tests.integrations.offline import OFFLINE
from tests.integrations.survival import contenders
from tests.integrations.survival.provider import DONE, ScriptedProvider
from tests.integrations.survival.scripts import HARDSHIPS, script_of, under
from tests.support.recordings import RECORDINGS, read_recordings
from tests.support.replicas import Replica

OURS, PROXIED = "one-line", "proxy"
CONTENDERS = {
    OURS: contenders.one_line,
    PROXIED: contenders.proxied,
    "middleware": contenders.middleware,
    "tuned-middleware": contenders.tuned_middleware,
}
MOST_REFUSALS = 2
# With no hardship, on each fifth run: a tenth above the bill of release 0a06629.
DEFAULT_EVERY, MOST_BILL = 5, 1.1 * 719_332


def start_service(name, stack):
    """A client of the server that this contender asks, if it asks one."""
    if name != OURS:
        return None
    replica = stack.enter_context(Replica())
    return stack.enter_context(Client(address=replica.address, timeout=120))


def try_out(agent, client, script):
    provider = ScriptedProvider(script)
    with serving(provider.answer) as url:
        model = f"house-{uuid.uuid4().hex}"
        trial = contenders.Trial(script=script, model=model, url=f"{url}/v1", client=client)
        try:
            provider.outcome.finished = agent(trial) == DONE
        except Exception as error:
            provider.outcome.cause_of_death = f"{type(error).__name__}: {error}"[:200]
    return provider.outcome


def total(outcomes, field):
    return sum(getattr(outcome, field) for outcome in outcomes)


def row(title, outcomes):
    cells = [
        title,
        f"{total(outcomes, 'finished')} of {len(outcomes)}",
        f"{total(outcomes, 'without_task'):,} of {total(outcomes, 'requests'):,}",
        f"{total(outcomes, 'dropped_unseen'):,} of {total(outcomes, 'dropped'):,}",
        f"{total(outcomes, 'refusals') / len(outcomes):.2f}",
        f"{total(outcomes, 'summary_calls'):,}",
        f"{total(outcomes, 'bill'):,.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def report(name, by_hardship):
    print(f"\n| {name} | finished | without the task | lost unseen | refusals | summaries | bill |")
    print("|---" * 7 + "|")
    for hardship, outcomes in by_hardship.items():
        print(row(hardship, outcomes))
    print(row("all", [each for outcomes in by_hardship.values() for each in outcomes]), flush=True)


def compare_bills(results, name):
    """Ours over this contender's with no hardship, on the runs that both finished."""
    pairs = zip(results[OURS]["none"], results[name]["none"], strict=True)
    both = [(ours, theirs) for ours, theirs in pairs if ours.finished and theirs.finished]
    if not both:
        return
    ratio = sum(ours.bill for ours, _ in both) / sum(theirs.bill for _, theirs in both)
    print(f"With no hardship, our bill is {ratio:.3f} of {name}'s, on {len(both)} runs.")


def missed_targets(results, name, every):
    ours = [each for outcomes in results[name].values() for each in outcomes]
    targets = {
        "every run finishes": all(outcome.finished for outcome in ours),
        "the task is in every request": not total(ours, "without_task"),
        "nothing leaves the window unseen": not total(ours, "dropped_unseen"),
        "at most two refusals a run": total(ours, "refusals") <= MOST_REFUSALS * len(ours),
    }
    if "none" in results[name] and every == DEFAULT_EVERY:
        bill = total(results[name]["none"], "bill")
        targets[f"a bill of at most {MOST_BILL:,.0f} with no hardship"] = bill <= MOST_BILL
    return [f"{target} ({name})" for target, met in targets.items() if not met]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--hardships", nargs="+", type=int, choices=range(6), default=range(6))
    parser.add_argument(
        "--every", type=int, default=DEFAULT_EVERY, metavar="N", help="take each Nth run"
    )
    arguments = parser.parse_args()
    if not RECORDINGS.is_dir():
        sys.exit(f"The recordings are not in {RECORDINGS}.")
    os.environ.update(OFFLINE)
    scripts = [script_of(run) for run in read_recordings("runs")[::-1][:: arguments.every]]

    results = defaultdict(lambda: defaultdict(list))
    for name in arguments.agents:
        with ExitStack() as stack:
            client = start_service(name, stack)
            for hardship in (HARDSHIPS[number] for number in arguments.hardships):
                for script in scripts:
                    outcome = try_out(CONTENDERS[name], client, under(hardship, script))
                    results[name][hardship].append(outcome)
                    print(name, hardship, script.name[-45:], outcome, sep="; ", file=sys.stderr)
        report(name, results[name])
    print()
    if "none" in results.get(OURS, ()):
        for name in results.keys() - {OURS}:
            compare_bills(results, name)
    missed = []
    for name in results.keys() & {OURS, PROXIED}:
        missed += missed_targets(results, name, arguments.every)
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
