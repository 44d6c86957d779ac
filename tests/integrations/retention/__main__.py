"""Counts what a request still holds of the history that was cut. See docs/results.md."""

import argparse
import os
import sys
from collections import Counter
from functools import partial

from ctxbudget_client import Client
from tests.integrations.offline import OFFLINE
from tests.integrations.retention import cost, scoring
from tests.integrations.retention.chats import chats
from tests.integrations.retention.contenders import CONFIG, LangChain, OneLine
from tests.integrations.retention.runs import runs
from tests.support.recordings import RECORDINGS
from tests.support.replicas import Replica

OURS, PLAIN, EARLY = "ctxbudget", "summary only", "summary only, cut early"
CHAT_WINDOW = 8_000
HALVES = {"tuned-on": 0, "kept-aside": 1}
PARTS = ("runs", "recalls", "chats", "cost")


def share(part, whole):
    return f"{part / whole:.1%} of {whole:,}" if whole else "none"


def print_table(title, tallies, rows):
    print(f"\n| {title} | {' | '.join(tallies)} |\n{'|---' * (len(tallies) + 1)}|")
    rows |= {
        "bill": lambda each: f"{each['bill'] / tallies[EARLY]['bill']:.3f}",
        "prefix changes": lambda each: f"{each['changes']:,}",
        "summary calls": lambda each: f"{each['summaries']:,}",
    }
    for name, cell in rows.items():
        print(f"| {name} | {' | '.join(map(cell, tallies.values()))} |", flush=True)


def cost_targets(what, tallies):
    ours, plain = tallies[OURS], tallies[EARLY]
    return {
        f"the bill of {what} rises by at most 10%": ours["bill"] <= plain["bill"] * 1.1,
        f"the prefix of {what} changes no more often": ours["changes"] <= plain["changes"],
    }


def measure_runs(half, contenders):
    tallies, index_share = {name: Counter() for name in contenders}, 0
    for run in runs(HALVES[half]):
        for name, contender in contenders.items():
            tally, run_share = scoring.score_run(run, contender(run.window))
            tallies[name].update(tally)
            index_share = max(index_share, run_share)
    rows = {
        "steps that use a missing name": lambda each: share(each["steps_missing"], each["steps"]),
        "typed messages word for word": lambda each: share(each["typed_kept"], each["typed"]),
    }
    print_table(f"runs, {half}", tallies, rows)
    print(f"The largest index took {index_share:.1%} of its window.")
    ours = tallies[OURS]
    return cost_targets("runs", tallies) | {
        "at most 5% of steps use a missing name": ours["steps_missing"] <= ours["steps"] * 0.05,
        "the index takes at most 6%": index_share <= 0.06,
        "95% of typed messages stay": ours["typed_kept"] >= ours["typed"] * 0.95,
    }


def measure_recalls(half, contenders):
    tally = Counter()
    for run in runs(HALVES[half]):
        tally.update(scoring.score_recalls(run, contenders[OURS](run.window, with_tool=True)))
    print(f"\nOne recall, {half}, brought back {share(tally['recalled'], tally.total())} names.")
    return {"95% of recalls find their name": tally["recalled"] >= tally.total() * 0.95}


def measure_chats(half, contenders):
    tallies = {name: Counter() for name in contenders}
    for chat in chats(HALVES[half]):
        for name, contender in contenders.items():
            tallies[name].update(scoring.score_chat(chat, contender(CHAT_WINDOW)))
    rows = {"evidence in the request": lambda each: share(each["evidence"], each["questions"])}
    print_table(f"chats, {half}", tallies, rows)
    enough = tallies[OURS]["evidence"] >= tallies[OURS]["questions"] * 0.55
    return cost_targets("chats", tallies) | {"55% of questions have their evidence": enough}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--halves", nargs="+", choices=HALVES, default=list(HALVES))
    arguments = parser.parse_args()
    os.environ.update(OFFLINE)
    measures = {"runs": measure_runs, "recalls": measure_recalls, "chats": measure_chats}
    if not RECORDINGS.is_dir():
        print(f"The recordings are not in {RECORDINGS}, so no agent's run is played.")
        del measures["runs"], measures["recalls"]

    missed = []
    with Replica(config=CONFIG) as replica, Client(address=replica.address, timeout=120) as client:
        ours = partial(OneLine, client=client)
        contenders = {OURS: ours, PLAIN: partial(ours, policy="summary-only")}
        contenders[EARLY] = partial(ours, policy="early")
        contenders["LangChain"] = LangChain
        for part in filter(measures.__contains__, arguments.parts):
            for half in arguments.halves:
                targets = measures[part](half, contenders)
                missed += [f"{target} ({half})" for target, met in targets.items() if not met]
    if "cost" in arguments.parts:
        missed += [target for target, met in cost.measure().items() if not met]
    if missed:
        sys.exit(f"\nMissed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
