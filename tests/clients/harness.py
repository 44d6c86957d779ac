"""The parts that the clients' tests share: a driven client, and a tap on its calls."""

import json
import os
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import grpc

from ctxbudget.v1 import budget_pb2 as pb
from tests.support.replicas import clean_environment

HERE = Path(__file__).parent
CLIENTS = HERE.parents[1] / "clients"
# CLIENT_LANGUAGES=python,go runs the tests for only those.
LANGUAGES = tuple(os.environ.get("CLIENT_LANGUAGES", "python,asyncio,typescript,go").split(","))
KEY = "acme-key"
# A loaded test machine must not be mistaken for an outage.
PATIENCE = 60


def run(*command, cwd=None, **env):
    done = subprocess.run(
        command, cwd=cwd, env=clean_environment(**env), capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def chat(*texts, model="gpt-4o"):
    roles = ("user", "assistant")
    messages = [{"role": roles[index % 2], "content": text} for index, text in enumerate(texts)]
    return {"model": model, "messages": messages}


class Driver:
    """A client in a process of its own. Each method is a command of drivers/driver.py."""

    def __init__(self, *command, **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(command, env=clean_environment(**env), **pipes)
        self.address = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def __getattr__(self, name):
        return partial(self.succeed, name)

    def attempt(self, do, **fields):
        watchdog = threading.Timer(3 * PATIENCE, self._process.kill)
        watchdog.start()
        try:
            print(json.dumps({"do": do, **fields}), file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        finally:
            watchdog.cancel()
        assert line, f"the driver crashed or hung in {do}"
        return json.loads(line)

    def succeed(self, do, **fields):
        answer = self.attempt(do, **fields)
        assert "error" not in (answer or {}), answer
        return answer

    def start(self, address, env=None, **options):
        """Connect, and open a new Chat Completions session. Returns its id."""
        options = {"address": address, "api_key": KEY, "timeout": PATIENCE, **options}
        self.connect(env=env or {}, options=options)
        self.address = address
        session_id = unique("session")
        self.open(id=session_id, format="OPENAI_CHAT", options={})
        return session_id


class Tap(grpc.GenericRpcHandler):
    """Passes calls on to a replica, and keeps their requests and metadata.

    `answered` has the requests that the replica has finished with. A client repeats a call that
    takes a tenth of its timeout, so with a short timeout any request may be there twice.

    `faults` fail the next calls: each is a status, or a status, details and trailers. `broken`
    gives a status for every call of a method, and `before` is called with each request.
    """

    def __init__(self, replica):
        self._replica = replica
        self.requests, self.metadata, self.faults = [], [], []
        self.answered, self.broken, self.before = [], {}, lambda request: None

    def __enter__(self):
        options = [("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)]
        self._server = grpc.server(ThreadPoolExecutor(64), [self], options=options)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def take(self):
        taken, self.requests = self.requests, []
        return taken

    def last_body(self):
        return json.loads(self.requests[-1].prompt.provider_request.body)

    def service(self, details):
        def forward(data, context):
            name = details.method.rpartition("/")[2]
            request = getattr(pb, f"{name}Request").FromString(data)
            self.requests.append(request)
            self.metadata.append(dict(details.invocation_metadata))
            self.before(request)
            if fault := self.faults.pop(0) if self.faults else self.broken.get(name):
                plain = isinstance(fault, grpc.StatusCode)
                code, text, trailers = (fault, "a fault for the test", ()) if plain else fault
                context.set_trailing_metadata(trailers)
                context.abort(code, text)
            metadata = [pair for pair in details.invocation_metadata if pair[0] == "authorization"]
            try:
                call = self._replica.channel.unary_unary(details.method)
                return call(data, metadata=metadata, timeout=PATIENCE)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())
            finally:
                self.answered.append(request)

        return grpc.unary_unary_rpc_method_handler(forward)
