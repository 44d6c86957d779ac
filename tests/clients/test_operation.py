"""Replicas and Redis come and go under all the clients at once."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from tests.clients.caller import Caller
from tests.clients.harness import LANGUAGES, chat
from tests.conftest import PATIENT
from tests.support.redis_servers import SentinelGroup, wait_until
from tests.support.replicas import Replica

HISTORY = ["a ship came in and left " * 1000] * 21  # 500 KB


class Load:
    """One client's steps. Each checks that the last acknowledged report is still the anchor."""

    def __init__(self, driver, address):
        self.steps, self.stopping = 0, False
        self._driver = driver
        self._session_id = driver.start(address)

    def run(self):
        driver, reported = self._driver, None
        driver.decide(request=chat(*HISTORY, model="gpt-4.1"))
        for step in itertools.count():
            # A change to the first message makes every step send the whole prompt.
            driver.decide(edits=[[["messages", 0, "content"], f"{step % 2} {HISTORY[0]}"]])
            if reported:
                seen = driver.rpc(method="inspect", request={"session_id": self._session_id})
                assert seen["anchors"][0]["prompt_tokens"] == reported
            if self.stopping:
                return
            reported = 126_000 + step
            assert driver.record_usage(tokens=reported)["anchored"]
            self.steps += 1


@contextmanager
def under_load(drivers, address):
    """Gives a function that waits until every client has made a few more steps."""
    loads = [Load(drivers(language), address) for language in LANGUAGES]
    with ThreadPoolExecutor(len(loads)) as pool:
        running = [pool.submit(load.run) for load in loads]

        def progress():
            for load, future in zip(loads, running, strict=True):
                goal = load.steps + 3
                wait_until(lambda: future.done() or load.steps >= goal, "it steps")  # noqa: B023
                assert not future.done(), future.result()

        try:
            progress()
            yield progress
        finally:
            for load in loads:
                load.stopping = True
        for future in running:
            future.result()


def test_clients_see_no_failure_and_lose_no_anchor(drivers):
    with ExitStack() as stack:
        redis = stack.enter_context(SentinelGroup())
        flags = ("--redis-timeout-ms", 2000, "--redis-wait-replicas", 1)
        replicas = [stack.enter_context(Replica(*flags, redis_url=redis.url)) for _ in range(2)]
        address = "ipv4:" + ",".join(replica.address for replica in replicas)
        with under_load(drivers, address) as progress:
            replicas[0].kill()
            progress()
            replicas[0].start()
            for replica in reversed(replicas):
                assert replica.terminate() == 0
                progress()
                replica.start()
            redis.kill_primary()
            progress()


def test_a_long_lived_client_finds_new_replicas(drivers, module_redis, name_server):
    with ExitStack() as stack:
        replicas, port = [], 0
        for number in range(1, 5):
            flags = (*PATIENT, "--max-connection-age-seconds", 1)
            replica = Replica(*flags, redis_url=module_redis.url, listen=f"127.0.0.{number}:{port}")
            replicas.append(stack.enter_context(replica))
            port = replica.address.partition(":")[2]

        def decisions():
            return [replica.metric("ctxbudget_decisions_total") for replica in replicas]

        def reaches(driver, count):
            before = decisions()
            for _ in range(8):
                driver.decide(request=chat("hello"))
            reached = [now > then for now, then in zip(decisions(), before, strict=True)]
            return reached == [index < count for index in range(4)]

        for count in (2, 4):
            name_server.hosts = [f"127.0.0.{number + 1}" for number in range(count)]
            for driver in map(drivers, LANGUAGES):
                if count == 2:
                    driver.start(name_server.address(port), plaintext=True)
                wait_until(lambda d=driver, n=count: reaches(d, n), f"{count} replicas get calls")


def test_an_agent_stays_checked_while_one_replica_of_two_is_frozen(driver, module_redis, provider):
    provider.window = 12_000
    with ExitStack() as stack:
        replicas = [
            stack.enter_context(Replica(*PATIENT, redis_url=module_redis.url)) for _ in range(2)
        ]
        address = "ipv4:" + ",".join(replica.address for replica in replicas)
        caller = Caller(driver, address, provider, patience=20)

        def both_serve():
            driver.decide(request=chat("hello"))
            return all(replica.metric("ctxbudget_decisions_total") for replica in replicas)

        wait_until(both_serve, "both replicas get calls")
        replicas[0].process.send_signal(signal.SIGSTOP)
        # An overflow reaches the agent unless its step is checked and its refusal is reported.
        for turns in range(10, 16):
            answer = caller.step(turns)
        assert answer["fitted"] == "summarized"
        driver.close()
