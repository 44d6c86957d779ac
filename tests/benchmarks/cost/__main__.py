"""The table in docs/performance.md: python -m tests.benchmarks.cost [PART...]

With no PART it runs all but the soak. The table goes to standard output, and nothing else does.
"""

import sys
import time
import traceback

import uvloop

from tests.benchmarks.cost import client, first_sight, ledger, neighbours, soak, steps
from tests.benchmarks.cost.table import HEADER

PARTS = {
    "whole": steps.whole,
    "appended": steps.appended,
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
    missed, broken = 0, []
    for name in names or [name for name in PARTS if name != "soak"]:
        started = time.monotonic()
        try:
            async for row in PARTS[name]():
                print(row, flush=True)
                missed += row.met is False
        except Exception:  # the other parts are still worth their minutes
            traceback.print_exc()
            broken.append(name)
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    if broken:
        return f"Parts that did not finish: {', '.join(broken)}. Targets missed: {missed}"
    return f"Targets missed: {missed}" if missed else None


sys.exit(uvloop.run(main(sys.argv[1:])))
