"""Real server processes on free loopback ports, as context managers."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import grpc
import yaml
from prometheus_client.parser import text_string_to_metric_families

from ctxbudget.v1.budget_pb2_grpc import BudgetServiceStub
from tests.support.redis_servers import wait_until

CHANNEL_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
# Compiling the libraries is most of a replica's start. Where Python may not write bytecode beside
# the sources, replicas share it in pytest's own folder.
_BYTECODE = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(Path(__file__).parents[2] / ".pytest_cache" / "bytecode"),
}


def clean_environment(**more):
    return {k: v for k, v in os.environ.items() if not k.startswith("CTXBUDGET_")} | more


class Replica:
    """`ctxbudget serve` with `arguments`. `config` is a dict, or YAML text."""

    python = sys.executable
    module = "ctxbudget"

    def __init__(self, *arguments, redis_url=None, config=None, env=None, listen="127.0.0.1:0"):
        self._arguments = [*map(str, arguments), *(["--redis-url", redis_url] if redis_url else [])]
        self._config = config
        bytecode = _BYTECODE if sys.dont_write_bytecode else {}
        self._env = clean_environment(**bytecode | (env or {}))
        self.address = listen
        self.process = self.channel = None

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.config_path = Path(self._folder.name, "config.yaml")
        self._log_path = Path(self._folder.name, "log")
        if self._config is not None:
            self.write_config(self._config)
            self._arguments += ["--config", str(self.config_path)]
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self):
        """Start, or start again on the same address."""
        command = [self.python, "-m", self.module, "serve", "--listen", self.address]
        command += ["--metrics-listen", "127.0.0.1:0", *self._arguments]
        with self._log_path.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self._env)
        serving = wait_until(self._serving, "the replica serves")
        self.address, self.health_address = serving["listen"], serving["health_listen"]
        self.metrics_address = serving["metrics_listen"]
        self.channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)
        self.stub = BudgetServiceStub(self.channel)

    def kill(self):
        if self.channel:
            self.channel.close()
        if self.process:
            self.process.kill()
            self.process.wait()

    def terminate(self):
        """Send SIGTERM and return the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def write_config(self, config):
        staged = self.config_path.with_suffix(".new")
        staged.write_text(config if isinstance(config, str) else yaml.safe_dump(config))
        staged.replace(self.config_path)

    def log(self):
        return self._log_path.read_text()

    def events(self):
        lines = self.log().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def samples(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.metrics_address}/metrics", timeout=30) as response:
            families = text_string_to_metric_families(response.read().decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series with this name and these labels."""
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def _serving(self):
        assert self.process.poll() is None, f"the replica exited:\n{self.log()}"
        return next((event for event in self.events() if event["event"] == "serving"), None)
