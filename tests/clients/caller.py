"""A harness that talks to the stand-in provider through one client's HTTP layer."""

import json
from itertools import pairwise

from tests.clients import histories
from tests.clients.harness import PATIENCE, unique


class Caller:
    def __init__(self, driver, address, provider, *, model=None, patience=PATIENCE, **options):
        self.driver, self.model = driver, model or unique("model")
        self.url = f"{provider.url}/v1/chat/completions"
        self._address, self._patience, self._options = address, patience, options
        self.start()

    def start(self, **memory):
        """As a new process would, with a new client."""
        self.driver.start(self._address, timeout=self._patience)
        self.driver.http_open(options=self._options, **memory)

    def history(self, turns):
        return histories.with_random_ids(histories.long_chat(self.model, turns), self.model)

    def post(self, request, **more):
        headers = {"content-type": "application/json"}
        return self.driver.http(url=self.url, headers=headers, body=json.dumps(request), **more)

    def step(self, turns):
        """Sends a history of so many turns, which must be answered."""
        answer = self.post(self.history(turns))
        assert answer["status"] == 200, answer
        return answer


def prefix_changes(provider):
    """How often one of the agent's requests did not begin with the one before it."""
    turns = [call.messages for call in provider.received if not call.is_summary]
    return sum(later[: len(earlier)] != earlier for earlier, later in pairwise(turns))
