"""A provider's server on loopback that shows what it was sent, and answers as it is told."""

import json
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHAT_ANSWER = {
    "choices": [{"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 9, "completion_tokens": 2},
}
EVENT_STREAM = {"content-type": "text/event-stream"}


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_one_request(self):
        try:
            self.raw_requestline = self.rfile.readline()
            self.close_connection = True
            if self.raw_requestline and self.parse_request():
                self.target = self.raw_requestline.split()[1].decode()
                self.body = self._read_body()
                if self.server.keeps_requests:
                    self.server.requests.append(Received(self))
                self.server.respond(self)
        except OSError:
            self.close_connection = True

    def answer(self, content, status=200, headers=None):
        """`headers` is a dict, or pairs where a name is repeated."""
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self._begin(status, headers or {"content-type": "application/json"})
        self.send_header("content-length", len(body))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def begin_stream(self, headers=EVENT_STREAM):
        self._begin(200, headers)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def write(self, chunk):
        """An empty chunk ends the stream."""
        self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def is_dropped(self, within):
        return bool(select.select([self.connection], [], [], within)[0])

    def drop(self):
        self.connection.shutdown(socket.SHUT_RDWR)

    def _begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items() if isinstance(headers, dict) else headers:
            self.send_header(name, value)

    def _read_body(self):
        if "transfer-encoding" not in self.headers:
            length = int(self.headers.get("content-length", 0))
            body = self.rfile.read(length)
            if len(body) < length:
                raise ConnectionError
            return body
        chunks = []
        while line := self.rfile.readline():
            chunks.append(self.rfile.read(int(line, 16) + 2)[:-2])
            if not chunks[-1]:
                return b"".join(chunks)
        raise ConnectionError


class Received:
    def __init__(self, exchange):
        self.method, self.target, self.body = exchange.command, exchange.target, exchange.body
        self.headers = [(name.lower(), value) for name, value in exchange.headers.items()]

    def header(self, name):
        return dict(self.headers).get(name)


class Upstream(ThreadingHTTPServer):
    request_queue_size = 512
    keeps_requests = True

    def __init__(self, respond=None, tls=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.reset(respond)

    def reset(self, respond=None):
        self.requests = []
        self.respond = respond or (lambda exchange: exchange.answer(CHAT_ANSWER))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
