"""The image's proxy, started with what the manifests and Compose give it, addresses aside."""

import pytest

from tests.deploy.kubelet import Container
from tests.deploy.manifests import allowed_ports
from tests.deploy.pods import standalone_pod
from tests.deploy.proxies import proxy_in
from tests.support.redis_servers import wait_until


@pytest.fixture
def service(image, overlays, tmp_path):
    with standalone_pod(image, overlays["standalone"], tmp_path) as pod:
        yield pod


def passes(proxy, container, probe_name):
    probe = container.spec[probe_name]["httpGet"]
    named = {port["name"]: port["containerPort"] for port in container.spec["ports"]}
    return proxy.status(named.get(probe["port"], probe["port"]), probe["path"]) == 200


def test_the_shared_proxy_takes_each_callers_key_and_drains(image, overlays, service, tmp_path):
    container = Container(overlays["proxy"], "ctxbudget-proxy", tmp_path)
    command = [*container.spec["command"], *container.args]
    with proxy_in(image, command, container.env, service.address("grpc")) as proxy:
        assert passes(proxy, container, "readinessProbe")
        assert proxy.ask() == proxy.ask(key="wrong") == 401
        assert proxy.ask(key=service.key) == 200
        wait_until(proxy.has_checked_a_call, "the call is counted")

        proxy.process.terminate()
        wait_until(lambda: not passes(proxy, container, "readinessProbe"), "it is not ready")
        assert passes(proxy, container, "livenessProbe")
        assert proxy.ask(key=service.key) == 200
        assert proxy.process.wait(120) == 0


def test_the_shared_proxy_may_reach_the_service_and_providers_and_has_time_to_drain(
    overlays, tmp_path
):
    overlay = overlays["proxy"]
    assert allowed_ports(overlay, overlay.pods()["ctxbudget-proxy"], "egress") == {53, 443, 50051}
    container = Container(overlay, "ctxbudget-proxy", tmp_path)
    drain = sum(float(value) for name, value in container.env.items() if "_DRAIN_" in name)
    assert 0 < drain < container.pod["terminationGracePeriodSeconds"]
    headless = overlay.one("Service", "ctxbudget-headless")
    name = "{name}.{namespace}.svc.cluster.local".format(**headless["metadata"])
    assert container.env["CTXBUDGET_ADDRESS"].endswith(f"{name}:50051")


def test_the_sidecar_is_added_only_where_the_label_asks(agents):
    def init_containers(name):
        return [each["name"] for each in agents.pods()[name]["spec"]["initContainers"]]

    assert sorted(init_containers("agent")) == ["ctxbudget-proxy", "set-up"]
    assert init_containers("other") == ["set-up"]


def test_the_sidecar_uses_its_pods_key_and_serves_that_pod_alone(image, agents, service, tmp_path):
    secrets = {"ctxbudget-api-key": {"key": service.key.encode()}}
    container = Container(agents, "agent", tmp_path, secrets, sidecar="ctxbudget-proxy")
    assert container.env["CTXBUDGET_PROXY_LISTEN"].startswith("127.0.0.1:")
    command = [*container.spec["command"], *container.args]
    env = container.env | {"CTXBUDGET_PLAINTEXT": "true"}
    with proxy_in(image, command, env, service.address("grpc")) as proxy:
        assert passes(proxy, container, "startupProbe")
        assert passes(proxy, container, "livenessProbe")
        assert proxy.ask() == 200
        wait_until(proxy.has_checked_a_call, "the call is counted")
