"""The stand-in provider in the test's own process, where its calls can be seen and scripted."""

import gzip
import json
import re
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from clients import stand_in_provider


@dataclass
class Received:
    path: str
    headers: dict
    raw: bytes
    reply: str = ""

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def messages(self):
        return next(self.body[key] for key in ("messages", "input", "contents") if key in self.body)

    @property
    def is_summary(self):
        return stand_in_provider.asks_for_summary(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        provider = self.server
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        received = Received(self.path, {k.lower(): v for k, v in self.headers.items()}, raw)
        provider.received.append(received)
        status, content_type, received.reply = provider.answer(received)
        body = received.reply.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        if provider.compress:
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if content_type != "text/event-stream":
            self.wfile.write(body)
            return
        for number, event in enumerate(re.split(rb"(?<=\n\n)", body), 1):
            self.wfile.write(event)
            provider.after_event(number)

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """`script` holds a status and a body for each of the next calls; None lets the model answer.

    `summary_script` is the same for summary calls alone, and they wait while `summaries_may_end` is
    cleared. A summary repeats every word in its request that begins with "private-".
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.window, self.compress = stand_in_provider.WINDOW, False
        self.received, self.script, self.summary_script = [], [], []
        self.only_streams = False
        self.after_event = lambda number: None
        self.summaries_may_end = threading.Event()
        self.summaries_may_end.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.summaries_may_end.set()
        self.shutdown()
        self.server_close()

    def take(self):
        taken, self.received = self.received, []
        return taken

    def summaries(self):
        return [call for call in self.received if call.is_summary]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # callers hang up on purpose
            super().handle_error(request, client_address)

    def answer(self, received):
        if scripted := self.script.pop(0) if self.script else None:
            return _scripted(*scripted)
        if self.only_streams and not received.body.get("stream"):
            return _scripted(400, {"error": {"message": "This model only supports stream mode."}})
        status, kind, body = stand_in_provider.answer(received.path, received.body, self.window)
        if not received.is_summary:
            return status, kind, body
        self.summaries_may_end.wait()
        if scripted := self.summary_script.pop(0) if self.summary_script else None:
            return _scripted(*scripted)
        private = sorted(set(re.findall(r"private-\w+", received.raw.decode())))
        return status, kind, body.replace("</summary>", " ".join(["", *private]) + "</summary>")


def _scripted(status, body):
    """A list is a stream's events."""
    if isinstance(body, list):
        return status, "text/event-stream", "".join(map(stand_in_provider.server_sent, body))
    return status, "application/json", body if isinstance(body, str) else json.dumps(body)
