"""`ctxbudget-proxy`, as a real process on free loopback ports."""

import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2
from prometheus_client.parser import text_string_to_metric_families

from tests.proxy.histories import HELLO
from tests.support.redis_servers import wait_until
from tests.support.replicas import clean_environment

COMMAND = [sys.executable, "-m", "ctxbudget_client.proxy"]
# An agent in Python. Its arguments are pairs: a variable that holds a base URL, and a path.
POST = f"""
import os, sys, urllib.request
for name, path in zip(sys.argv[1::2], sys.argv[2::2]):
    request = urllib.request.Request(os.environ[name] + path, {HELLO!r})
    request.add_header("content-type", "application/json")
    urllib.request.urlopen(request).read()
"""


def environment(**more):
    """With none of this machine's base URLs or forward proxies."""
    endings = ("_BASE_URL", "_API_BASE", "_ENDPOINT", "_PROXY")
    inherited = clean_environment()
    return {
        name: inherited[name] for name in inherited if not name.upper().endswith(endings)
    } | more


class ProxyProcess:
    """`serve` with `arguments`. `http` is a client of it that adds no headers of its own."""

    def __init__(self, *arguments, env=None):
        self._arguments, self._env = list(map(str, arguments)), environment(**env or {})

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile()
        command = [*COMMAND, "serve", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
        self.process = subprocess.Popen(
            [*command, *self._arguments], stdout=self._log, stderr=self._log, env=self._env
        )
        self.http = httpx2.Client(timeout=60, trust_env=False, limits=httpx2.Limits())
        self.http.headers.clear()
        try:
            (serving,) = wait_until(lambda: self.events("serving"), "the proxy serves")
        except BaseException:
            self.__exit__()
            raise
        self.address, self.monitor_url = serving["listen"], f"http://{serving['metrics_listen']}"
        self.http.base_url = self.url = f"http://{self.address}"
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.kill()
        self.process.wait()
        self._log.close()

    def log(self):
        return Path(self._log.name).read_text()

    def events(self, name):
        assert self.process.poll() is None, f"the proxy exited:\n{self.log()}"
        lines = [line for line in self.log().splitlines(keepends=True) if line.endswith("}\n")]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def metric(self, name, **labels):
        """The sum of the series with this name, less its prefix, and these labels."""
        families = text_string_to_metric_families(self.http.get(f"{self.monitor_url}/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == f"ctxbudget_proxy_{name}" and labels.items() <= sample.labels.items()
        )

    def connect(self):
        host, port = self.address.split(":")
        return socket.create_connection((host, int(port)), timeout=60)

    def posting(self, path, request):
        """The connection of a caller that has sent its request, and can hang up."""
        body, connection = json.dumps(request), self.connect()
        head = f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        return connection

    def raw(self, line, *headers, body=b""):
        """The whole answer to a request that no HTTP client would send as it stands."""
        if not any(header.lower().startswith("host:") for header in headers):
            headers = (f"Host: {self.address}", *headers)
        head = "\r\n".join((f"{line} HTTP/1.1", *headers, "Connection: close", "", ""))
        with self.connect() as connection, connection.makefile("rb") as answer:
            connection.sendall(head.encode() + body)
            return answer.read()
