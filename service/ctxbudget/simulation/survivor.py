"""The demo's agents: one long task, in a window that is far smaller than the model's name promises.

One of them uses OpenAI's SDK and the README's line. The service cannot depend on either package, so
where they are not installed the other stands in, which obeys Decide's verdicts by hand.
"""

import json
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from ctxbudget.simulation.agent import Agent, Profile, Service
from ctxbudget.simulation.corpus import Tokenizer, passage
from ctxbudget.simulation.messages import MESSAGE_FRAME, TOOLS
from ctxbudget.simulation.provider import Provider, Request
from ctxbudget.v1 import budget_pb2 as pb

STEPS = 14
MODEL, LISTED_WINDOW, MAX_OUTPUT = "gpt-4o", 128_000, 1_000
PROVIDER = Provider(window=16_000, tokenizer=Tokenizer(9, 3, 2), preamble=60)
OVERSIZED_AT = 9
TASK = "Find out why the nightly migration fails, and fix it."


class Call(NamedTuple):
    """One request, as the provider saw it."""

    step: int | None  # None for a summary
    tokens: int
    refused: bool


# It is told of each call, and of what was done to a request, in a sentence.
Narrator = Callable[[Call | str], None]


def run_with_sdk(provider_url: str, address: str | None, tell: Narrator) -> bool:
    """Says whether the agent finished. With no `address` of a service, it goes without the line."""
    from openai import BadRequestError, OpenAI

    from ctxbudget_client import Client, Event

    def on_event(event: Event) -> None:
        if event.remedy:
            tell(event.remedy.explanation)

    with Client(address=address, plaintext=True) as client:
        http_client = client.http_client(on_event=on_event) if address else None
        with OpenAI(http_client=http_client, base_url=provider_url, api_key="none") as openai:
            try:
                _read_files(openai.chat.completions.create)
            except BadRequestError:
                return False
    return True


def _read_files(create: Callable[..., Any]) -> None:
    """The harness, which keeps its whole history and knows nothing of windows."""
    rng, tools = random.Random(1), json.loads(TOOLS)
    messages: list[object] = [{"role": "user", "content": TASK}]
    for step in range(1, STEPS + 1):
        response = create(model=MODEL, messages=messages, tools=tools, max_tokens=MAX_OUTPUT)
        said = response.choices[0].message
        size = 30_000 if step + 1 == OVERSIZED_AT else rng.randint(2_000, 3_500)
        text, _ = passage(
            rng, "log" if size > PROVIDER.window else "code", size, PROVIDER.tokenizer
        )
        messages += [said, {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": text}]


@contextmanager
def serving_provider(tell: Narrator) -> Iterator[str]:
    """A Chat Completions API on a loopback port. Gives its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            status, body = _answer(self.rfile.read(int(self.headers["Content-Length"])), tell)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """The narrator is told instead."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _answer(body: bytes, tell: Narrator) -> tuple[int, bytes]:
    """The model reads one more file at each step, and summarises when it is asked to."""
    request = json.loads(body)
    texts = [str(message.get("content")) for message in request["messages"]]
    tokens = PROVIDER.preamble + sum(PROVIDER.tokenizer.count(t) + MESSAGE_FRAME for t in texts)
    step = 1 if texts[-1] == TASK else None
    if answered := request["messages"][-1].get("tool_call_id"):
        step = int(answered.removeprefix("call_")) + 1
    error = PROVIDER.refusal(Request(tokens, request.get("max_tokens", 0), len(body), 0, 0))
    tell(Call(step, tokens, refused=error is not None))
    if error:
        return error.status, error.body
    text, written = passage(random.Random(tokens), "prose", 300, PROVIDER.tokenizer)
    said: dict[str, object] = {"role": "assistant", "content": f"<summary>{text}</summary>"}
    if step:
        function = {"name": "read_file", "arguments": "{}"}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        said |= {"content": text, "tool_calls": [call]}
    usage = {"prompt_tokens": tokens, "completion_tokens": written}
    return 200, json.dumps({"choices": [{"message": said}], "usage": usage}).encode()


class _Unaided:
    """In the service's place: every request goes as it is, and no refusal is cured."""

    async def Decide(self, request: pb.DecideRequest) -> pb.DecideResponse:
        return pb.DecideResponse(action=pb.ACTION_CONTINUE, max_output_tokens=MAX_OUTPUT)

    async def RecordUsage(self, request: pb.RecordUsageRequest) -> pb.RecordUsageResponse:
        return pb.RecordUsageResponse()


async def run_by_verdicts(service: Service | None, tell: Narrator) -> bool:
    """Says whether the agent finished."""
    profile = Profile(
        session_id="demo",
        model=MODEL,
        provider=PROVIDER,
        context_window=LISTED_WINDOW,
        max_output=MAX_OUTPUT,
        system_tokens=600,
        result_skew=0,
    )
    agent = Agent(service or _Unaided(), profile, seed=1)
    for step in range(1, STEPS + 1):
        async for event in agent.step():
            if event.outcome == "compacted":
                tell(f"{event.decided.explanation} A summary took the place of the oldest history.")
            else:
                tell(Call(step, event.true_tokens, refused=event.outcome != "answered"))
        if event.outcome == "stopped":
            return False
    return True
