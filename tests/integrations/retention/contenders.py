"""What stands between a history and the provider. `send` gives the messages that were sent."""

import json
import uuid

import httpx2
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import convert_to_messages, convert_to_openai_messages

from ctxbudget_client import Format, Memory, recall_tool
from tests.integrations.retention.provider import MAX_OUTPUT, Provider

_NO_MEMORY = dict.fromkeys(("user_words_ratio", "plans_ratio", "names_ratio", "recall_ratio"), 0)
# The same Fit with a summary alone. Release 0.1.0 had no more, and cut at the compaction line.
CONFIG = {"policies": {"summary-only": _NO_MEMORY, "early": _NO_MEMORY | {"compact_early": True}}}


class OneLine:
    def __init__(self, window, client, policy="default", with_tool=False):
        self.provider, self._client = Provider(window), client
        self._tools = {"tools": [recall_tool(Format.OPENAI_CHAT)]} if with_tool else {}
        # A host of its own, so that no trial gains from another's summaries or counts.
        self._url = f"http://{uuid.uuid4().hex}.test/v1/chat/completions"
        inner = httpx2.MockTransport(self._respond)
        transport = client.transport(inner, memory=Memory(), context_window=window, policy=policy)
        self._http = httpx2.Client(transport=transport)

    def send(self, history, answer=""):
        self._answer = answer
        request = {"model": "gpt-4o", "max_completion_tokens": MAX_OUTPUT, **self._tools}
        self._http.post(self._url, json=request | {"messages": history}).raise_for_status()
        # A summary that is prepared in the background is ready by the next step.
        self._client.flush()
        return self.provider.last

    def branch(self, history):
        """Sends a history that the run does not go on from."""
        return self.send(history)

    def _respond(self, request):
        status, body = self.provider.respond(json.loads(request.content), self._answer)
        return httpx2.Response(status, json=body)


class _Summariser(SimpleChatModel):
    provider: object
    _llm_type = property(lambda _: "scripted")

    def _call(self, messages, *_, **__):
        return self.provider.summarise(convert_to_openai_messages(messages))


class LangChain:
    """Its summarising middleware. A request that overflows is let through."""

    def __init__(self, window):
        self.provider, self._state, self._seen = Provider(window), [], 0
        self._written = {}
        model = _Summariser(provider=self.provider, profile={"max_input_tokens": window})
        self._middleware = SummarizationMiddleware(
            model, trigger=("fraction", 0.8), keep=("fraction", 0.3)
        )

    def send(self, history, answer=""):
        system = [message for message in history[:1] if message["role"] == "system"]
        self._state += convert_to_messages(history[max(self._seen, len(system)) :])
        self._seen = len(history)
        if update := self._middleware.before_model({"messages": self._state}, None):
            self._state = update["messages"][1:]
        for message in self._state:
            if message.id not in self._written:
                self._written[message.id] = convert_to_openai_messages(message)
        self.provider.step([*system, *(self._written[each.id] for each in self._state)], answer)
        return self.provider.last

    def branch(self, history):
        state, seen = list(self._state), self._seen
        sent = self.send(history)
        self._state, self._seen = state, seen
        return sent
