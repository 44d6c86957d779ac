"""The image's proxy on free loopback ports, before a stand-in for every provider."""

import json
import re
import urllib.error
import urllib.request
from contextlib import contextmanager

import yaml

from tests.deploy.manifests import Manifests
from tests.deploy.prometheus import fetch
from tests.deploy.tools import daemon
from tests.proxy.histories import CHAT, HELLO
from tests.proxy.upstream import Upstream
from tests.support.redis_servers import wait_until

_LISTENERS = {
    "CTXBUDGET_PROXY_LISTEN": "listen",
    "CTXBUDGET_PROXY_METRICS_LISTEN": "metrics_listen",
}


class Proxy:
    def __init__(self, process, addresses):
        """`addresses` lead from each port that it was told to open to the one that stands in."""
        self.process, self._addresses = process, addresses

    def status(self, port, path, body=None, headers=None):
        request = urllib.request.Request(
            f"http://{self._addresses[port]}{path}", body, headers or {}
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return opener.open(request, timeout=60).status
        except urllib.error.HTTPError as error:
            return error.code

    def ask(self, key=""):
        headers = {"content-type": "application/json", "x-ctxbudget-key": key}
        return self.status(8787, f"/openai{CHAT}", HELLO, headers)

    def has_checked_a_call(self):
        return 'handling="unchanged"' in fetch(self._addresses[9465], "/metrics")


@contextmanager
def proxy_in(image, command, env, service_address):
    ports = {field: int(env[name].split(":")[1]) for name, field in _LISTENERS.items()}
    assert env["CTXBUDGET_ADDRESS"].endswith(":50051")
    env = image.env | env | dict.fromkeys(_LISTENERS, "127.0.0.1:0")
    env["CTXBUDGET_ADDRESS"] = service_address
    with Upstream() as provider:
        command = [re.sub(r"https://.*", provider.url, argument) for argument in command]
        with daemon(*command, env=env, cwd=image.root) as proxy:
            line = wait_until(lambda: re.search(r'.*"serving".*\n', proxy.log()), "it serves")
            started = json.loads(line[0])
            yield Proxy(proxy.process, {port: started[field] for field, port in ports.items()})


def agents_with_the_sidecar(k8s):
    """A user's own kustomization of two Deployments, of which one has the sidecar's label."""
    folder = k8s / "agents"
    folder.mkdir()
    deployments = [_deployment("agent", {"ctxbudget-proxy": "sidecar"}), _deployment("other", {})]
    (folder / "agents.yaml").write_text(yaml.safe_dump_all(deployments))
    kustomization = {"resources": ["agents.yaml"], "components": ["../components/proxy-sidecar"]}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return Manifests(folder)


def _deployment(name, labels):
    restricted = {"runAsNonRoot": True, "allowPrivilegeEscalation": False}
    restricted |= {"capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}}
    container = {"name": name, "image": "agent", "securityContext": restricted}
    pod = {"containers": [container], "initContainers": [container | {"name": "set-up"}]}
    template = {"metadata": {"labels": {"app": name}}, "spec": json.loads(json.dumps(pod))}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": labels},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }
