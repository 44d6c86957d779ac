"""One conversation of a plain harness with one host."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tests.integrations.loopback import serving
from tests.integrations.summaries import senders
from tests.integrations.survival.provider import ScriptedProvider
from tests.integrations.survival.scripts import MARK, MAX_OUTPUT, WINDOW, made_up

# The harness sends a request again after a timeout, a rate limit or an outage.
MOST_TRIES = 30


def whole_history(steps):
    return steps


def old_results_cleared(steps):
    return [replace(step, result="[cleared]") for step in steps[:-30]] + steps[-30:]


def last_60_messages(steps):
    return steps[-30:]


@dataclass(frozen=True, kw_only=True)
class Trial:
    host: type[ScriptedProvider] = ScriptedProvider
    settings: dict = field(default_factory=lambda: {"max_tokens": MAX_OUTPUT})
    options: dict = field(default_factory=dict)  # of the HTTP client
    window: int = WINDOW
    steps: int = 50
    result_tokens: int = 600
    cold: bool = False  # only the last request is sent, with all the history in it
    keeps: Callable = whole_history
    sender: Callable = senders.one_process

    def run(self, address):
        """The provider afterwards, and how many steps its last request had no account of."""
        script = made_up(self.steps, self.window, self.result_tokens)
        provider = self.host(script)
        api, model = provider.api, f"house-{script.name}"
        opening = api.opening(script, model) | self.settings
        options = {"context_window": self.window} | self.options
        with serving(provider.answer) as url, self.sender(address, options) as send:
            url += api.path(model)
            for number in range(self.steps if self.cold else 0, self.steps + 1):
                held = self.keeps(script.steps[:number])
                turns = [message for step in held for message in api.turn(step)]
                request = opening | {api.history_key: opening[api.history_key] + turns}
                if (status := _with_retries(send, url, request)) != 200:
                    provider.outcome.cause_of_death = f"status {status} at step {number}"
                    break
            else:
                provider.outcome.finished = True
        marks = (set(MARK.findall(step.text + step.result)) for step in held)
        return provider, sum(not each <= provider.known for each in marks)


def _with_retries(send, url, request):
    for _ in range(MOST_TRIES):
        if (status := send(url, request)) not in (None, 429, 500):
            break
    return status
