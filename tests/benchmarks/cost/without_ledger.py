"""`ctxbudget` with its ledger and its timelines cut out, to measure them against."""

import asyncio

from ctxbudget.cli import main
from ctxbudget.core import timeline
from ctxbudget.engine import reporting
from ctxbudget.engine.timelines import Timelines
from ctxbudget.formats import responses


class NoSettlement:
    def __init__(self, *_):
        self._stored = asyncio.get_running_loop().create_future()
        self._stored.set_result(True)

    def begin(self, *_):
        return self._stored


def do_nothing(*_):
    return None


if __name__ == "__main__":
    reporting.Settlement = NoSettlement
    reporting.checked_call = responses.read_extras = do_nothing
    timeline.of_decision = Timelines.add = do_nothing
    main()
