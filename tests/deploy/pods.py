"""The image's server, started with what a rendered Deployment gives it, addresses aside."""

import os
from contextlib import contextmanager
from pathlib import Path

import grpc
import trustme
import yaml
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from ctxbudget.tenants import key_digest
from ctxbudget.v1 import budget_pb2 as pb
from ctxbudget.v1.budget_pb2_grpc import BudgetServiceStub
from tests.deploy.kubelet import Container
from tests.deploy.tools import daemon, run
from tests.support.redis_servers import HOST, RedisServer, free_port, redis_server_path, wait_until
from tests.support.replicas import CHANNEL_OPTIONS


class Pod:
    def __init__(self, container, server, key, authority=None):
        self.container, self.server, self.key, self.authority = container, server, key, authority

    def address(self, port_name):
        (port,) = [port for port in self.container.spec["ports"] if port["name"] == port_name]
        return self.server.addresses[port["containerPort"]]

    def passes(self, probe_name):
        probe = self.container.spec[probe_name]["grpc"]
        with grpc.insecure_channel(self.server.addresses[probe["port"]], CHANNEL_OPTIONS) as line:
            request = HealthCheckRequest(service=probe.get("service", ""))
            return HealthStub(line).Check(request, timeout=30).status == HealthCheckResponse.SERVING

    def decide(self, key=None, model="gpt-4o"):
        """The response, or the status code of the failure."""
        if self.authority:
            trust = grpc.ssl_channel_credentials(self.authority.cert_pem.bytes())
            channel = grpc.secure_channel(self.address("grpc"), trust, CHANNEL_OPTIONS)
        else:
            channel = grpc.insecure_channel(self.address("grpc"), CHANNEL_OPTIONS)
        prompt = pb.Prompt(conversation=pb.Conversation(system="Be brief."))
        request = pb.DecideRequest(session_id="probe", model=model, prompt=prompt)
        metadata = [("authorization", f"Bearer {key or self.key}")]
        with channel:
            try:
                return BudgetServiceStub(channel).Decide(request, metadata=metadata, timeout=30)
            except grpc.RpcError as error:
                return error.code()

    def answers(self, **options):
        return isinstance(self.decide(**options), pb.DecideResponse)


def keys_secret(key):
    config = {"tenants": {"default": {"api_keys": [key_digest(key)]}}}
    return {"keys.yaml": yaml.safe_dump(config).encode()}


def tls_secret(authority):
    issued = authority.issue_cert(HOST)
    return {"tls.crt": issued.cert_chain_pems[0].bytes(), "tls.key": issued.private_key_pem.bytes()}


@contextmanager
def own_redis(overlay, root):
    """The StatefulSet's Redis, once its own readiness probe passes. Gives its address."""
    container, port = Container(overlay, "ctxbudget-redis", root), str(free_port())
    env = container.env | {"PATH": f"{Path(redis_server_path()).parent}:{os.defpath}"}
    command = [*container.spec["command"], *container.args, "--bind", HOST, "--port", port]
    with daemon(*command, env=env) as redis:
        wait_until(lambda: "Ready to accept connections" in redis.log(), "Redis starts")
        client, *probe = container.spec["readinessProbe"]["exec"]["command"]
        assert run(client, "-p", port, *probe, env=env) == "PONG\n"
        yield f"{HOST}:{port}"


@contextmanager
def standalone_pod(image, overlay, root):
    container = Container(overlay, "ctxbudget", root / "server")
    (service,) = [each for each in overlay.all("Service") if "redis" in each["metadata"]["name"]]
    in_cluster = f"{service['metadata']['name']}:{service['spec']['ports'][0]['port']}"
    url = container.env["CTXBUDGET_REDIS_URL"]
    assert in_cluster in url
    with own_redis(overlay, root / "redis") as address:
        env = container.env | {"CTXBUDGET_REDIS_URL": url.replace(in_cluster, address)}
        with image.serving(container.args, env) as server:
            yield Pod(container, server, (overlay.folder / "secrets" / "api-key").read_text())


@contextmanager
def production_pod(image, overlay, root, *, redis_tls=True, url_options=""):
    """With the three Secrets of docs/operate.md, and a Redis that has a private authority."""
    authority = trustme.CA()
    with RedisServer(password="s3cret/p@ss+word", tls=redis_tls) as redis:
        url = f"rediss://{HOST}:{redis.port}?ssl_ca_certs=/etc/ctxbudget/redis/ca.crt{url_options}"
        secrets = {
            "ctxbudget-keys": keys_secret("first-key"),
            "ctxbudget-tls": tls_secret(authority),
            "ctxbudget-redis": {
                "url": url.encode(),
                "password": redis.password.encode(),
                "ca.crt": Path(redis.certificates.ca_file).read_bytes(),
            },
        }
        container = Container(overlay, "ctxbudget", root, secrets)
        with image.serving(container.args, container.env) as server:
            yield Pod(container, server, "first-key", authority)
