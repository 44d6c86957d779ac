"""The costs in docs/results.md: python -m tests.benchmarks.cost [PART...]

With no PART it runs all but the soak. The table goes to standard output, and nothing else does.
`table.py` says which rows make it fail.
"""

import sys
import time
import traceback

import uvloop

from tests.benchmarks.cost import (
    client,
    first_sight,
    fitting,
    ledger,
    neighbours,
    since_release,
    soak,
    steps,
)
from tests.benchmarks.cost.table import HEADER

PARTS = {
    "whole": steps.whole,
    "appended": steps.appended,
    "since-release": since_release.since_release,
    "fit": fitting.fit,
    "ledger": ledger.ledger,
    "history": steps.history,
    "never-seen": first_sight.never_seen,
    "tenfold": first_sight.tenfold,
    "latency": steps.latency,
    "client": client.client,
    "quiet": neighbours.quiet,
    "memory": neighbours.memory,
    "soak": soak.soak,
}


async def main(names):
    if unknown := set(names) - set(PARTS):
        return f"unknown parts {sorted(unknown)}; choose from {', '.join(PARTS)}"
    print(HEADER)
    missed, failed, broken = 0, 0, []
    for name in names or [name for name in PARTS if name != "soak"]:
        started = time.monotonic()
        try:
            async for row in PARTS[name]():
                print(row, flush=True)
                missed += row.met is False
                failed += row.fails
        except Exception:  # the other parts are still worth their minutes
            traceback.print_exc()
            broken.append(name)
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(f"Targets missed: {missed}", file=sys.stderr)
    if broken:
        return f"Parts that did not finish: {', '.join(broken)}"
    return f"Rows past their guard, or past a target that has none: {failed}" if failed else None


sys.exit(uvloop.run(main(sys.argv[1:])))
