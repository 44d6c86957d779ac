"""What a recall over 5 MB of history costs, beside a whole Decide of it, and to another tenant."""

import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from ctxbudget.tenants import key_digest
from tests.engine.fitting.histories import CHAT, Calls, User
from tests.engine.fitting.named_calls import body_of, recall
from tests.engine.fitting.worker import Worker
from tests.support.agent import Agent, as_bytes
from tests.support.replicas import Replica

HISTORY_BYTES, RESULT_BYTES = 5_000_000, 3_000
QUERIES = ("ArgumentParser", "parse the header", "asyncio/base_events.py", "deprecated", "_asdict")
MOST_TIMES, MOST_WAIT_SECONDS = 3, 0.1
CONFIG = {"tenants": {name: {"api_keys": [key_digest(name)]} for name in ("busy", "quiet")}}


def _history():
    """An agent that reads Python's own library, which is real code and is on every machine."""
    library, source = Path(sysconfig.get_path("stdlib")), ""
    for file in (*sorted(library.glob("*.py")), *sorted(library.glob("[a-k]*/*.py"))):
        if len(source) < HISTORY_BYTES:
            source += file.read_text(encoding="utf-8", errors="replace")
    starts = range(0, HISTORY_BYTES, RESULT_BYTES)
    return [User("Read it all."), *(Calls([source[at : at + RESULT_BYTES]]) for at in starts)]


def _agent(replica, tenant="busy"):
    return Agent(replica, key=tenant, session_id="long", model="gpt-4o", context_window=128_000)


def _seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _recall(worker, body):
    assert worker.send(body).kinds[-1] == "RECALLED"
    assert not worker.rounds


def _longest_wait(replica, work):
    """Of another tenant's small calls, while `work` runs."""
    quiet = partial(_agent(replica, "quiet").decide, (CHAT, body_of(CHAT, [User("Hello.")])))
    quiet()
    with ThreadPoolExecutor() as pool:
        running, waits = pool.submit(work), []
        while not running.done():
            waits.append(_seconds(quiet))
            time.sleep(0.01)
        running.result()
    return max(waits)


def measure():
    history = _history()
    bodies = [
        as_bytes(body_of(CHAT, [*history, recall({"query": query})], "recall_history"))
        for query in QUERIES
    ]
    with Replica(config=CONFIG) as replica:
        agent = _agent(replica)
        agent.decide((CHAT, body_of(CHAT, history[:2])))  # loads the tokenizer
        cold_decide = _seconds(partial(agent.decide, (CHAT, bodies[0])))
        worker = Worker(agent, CHAT, name="long", keeps_views=True)
        worker.send(body_of(CHAT, history, "recall_history"))
        views, worker.rounds = dict(worker.views), []
        decide = median(_seconds(partial(agent.decide, (CHAT, body))) for body in bodies)
        recalls = [_seconds(partial(_recall, worker, body)) for body in bodies]
        warm = max(recalls[0], median(recalls))  # the first must not hide among the others

    def at_a_new_replica(measuring):
        with Replica(config=CONFIG) as replica:
            worker.agent, worker.views = _agent(replica), dict(views)
            worker.agent.decide((CHAT, body_of(CHAT, history[:2])))
            return measuring(replica, partial(_recall, worker, bodies[0]))

    cold = at_a_new_replica(lambda _, work: _seconds(work))
    wait = at_a_new_replica(_longest_wait)
    print(f"\n| {len(bodies[0]) / 1e6:.1f} MB | whole Decide | recall | ratio |\n{'|---' * 4}|")
    for name, whole, own in (("seen before", decide, warm), ("new to it", cold_decide, cold)):
        print(f"| {name} | {whole * 1000:.0f} ms | {own * 1000:.0f} ms | {own / whole:.1f} |")
    print(f"Beside the second, another tenant's slowest call took {wait * 1000:.0f} ms.")
    return {
        "a recall costs at most 3 Decides": warm <= decide * MOST_TIMES,
        "a recall at a new replica costs at most 3 Decides": cold <= cold_decide * MOST_TIMES,
        "a recall holds up no other tenant": wait <= MOST_WAIT_SECONDS,
    }
