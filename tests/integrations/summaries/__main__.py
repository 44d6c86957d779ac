"""Leads a made-up agent through hosts and harnesses on which summaries can go wrong.

It counts calls and tokens, through real clients, two replicas and Redis, and fails on a miss.
"""

import argparse
import logging
import os
import sys
from functools import cache

from tests.conftest import PATIENT
from tests.integrations.offline import OFFLINE
from tests.integrations.summaries.cases import CASES, Target
from tests.support.redis_servers import RedisServer
from tests.support.replicas import Replica


def report(name, run):
    """Prints the case's row, and returns the targets that it missed."""
    case, (provider, lost) = CASES[name], run(name)
    outcome = provider.outcome
    own = case.targets(provider, *([run(case.beside)[0]] if case.beside else []))
    common = [
        Target(f"died ({outcome.cause_of_death})", not outcome.finished, 0),
        Target("requests without the task", outcome.without_task, 0),
        Target("steps lost", lost, 0),
    ]
    cells = [name, "yes" if outcome.finished else "no", lost, outcome.summary_calls]
    cells += [outcome.summaries, "; ".join(map(shown, own))]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return [f"{name}: {shown(each)}" for each in common + own if each.measured > each.most]


def shown(target):
    return f"{target.what}: {target.measured:g} (at most {target.most:g})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose names hold any of these")
    words = parser.parse_args().words or [""]
    names = [name for name in CASES if any(word in name for word in words)]
    if not names:
        parser.error(f"no such case; there are: {'; '.join(CASES)}")
    os.environ.update(OFFLINE)
    logging.getLogger("ctxbudget_client").setLevel(logging.ERROR)  # failing summaries are the point
    with (
        RedisServer() as redis,
        Replica(*PATIENT, redis_url=redis.url) as first,
        Replica(*PATIENT, redis_url=redis.url) as second,
    ):
        run = cache(lambda name: CASES[name].trial.run(f"ipv4:{first.address},{second.address}"))
        print("| case | finished | steps lost | summary calls | summaries | its own targets |")
        print("|---" * 6 + "|")
        missed = [miss for name in names for miss in report(name, run)]
    if missed:
        sys.exit("\n".join(["\nMissed:", *missed]))


if __name__ == "__main__":
    main()
