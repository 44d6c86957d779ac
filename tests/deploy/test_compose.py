"""k8s/compose.yaml, as far as it can be checked with no container engine."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.deploy.proxies import proxy_in
from tests.deploy.tools import K8S, ROOT, daemon, run, tool
from tests.support.redis_servers import RedisServer, wait_until


@pytest.fixture(scope="module")
def services():
    config = run(tool("docker-compose"), "-f", K8S / "compose.yaml", "config", "--format=json")
    return json.loads(config)["services"]


def mounted(service):
    return {volume["target"]: Path(volume["source"]) for volume in service["volumes"]}


def only_file_in(service, folder):
    (source,) = [file for target, file in mounted(service).items() if target.startswith(folder)]
    return yaml.safe_load(source.read_text())


def test_ports_are_published_on_loopback_alone(services):
    hosts = {port["host_ip"] for each in services.values() for port in each.get("ports", ())}
    assert hosts == {"127.0.0.1"}


def test_the_fleet_command_drives_the_server_command(services, image):
    assert {services[name]["build"]["context"] for name in ("ctxbudget", "fleet")} == {str(ROOT)}
    with RedisServer() as redis:
        serve = [
            a.replace("redis://redis:6379", redis.url) for a in services["ctxbudget"]["command"]
        ]
        assert f"--redis-url={redis.url}" in serve
        with image.serving(serve, {}) as server:
            fleet = [
                re.sub(r"ctxbudget:(\d+)", lambda port: server.addresses[int(port[1])], argument)
                for argument in services["fleet"]["command"]
            ]
            assert any(server.started["listen"] in argument for argument in fleet)
            with daemon(*image.command(fleet), env=image.env) as running:
                wait_until(lambda: running.log() and redis.client().dbsize() > 30, "sessions")


def test_the_proxy_command_checks_calls_with_the_server_command(services, image):
    service = services["proxy"]
    assert [port["target"] for port in service["ports"]] == [8787]
    serve = [each for each in services["ctxbudget"]["command"] if "redis" not in each]
    command, env = [*service["entrypoint"], *service["command"]], service["environment"]
    with (
        image.serving(serve, {}) as server,
        proxy_in(image, command, env, server.started["listen"]) as proxy,
    ):
        assert proxy.ask() == 200
        wait_until(proxy.has_checked_a_call, "the call is counted")


def test_prometheus_loads_the_alerts_and_scrapes_the_metrics_port(services, image, tmp_path):
    for target, source in mounted(services["prometheus"]).items():
        shutil.copy(source, tmp_path / Path(target).relative_to("/etc/prometheus"))
    assert "1 rule files found" in run(
        tool("promtool"), "check", "config", tmp_path / "prometheus.yml"
    )
    job, proxy_job = yaml.safe_load((tmp_path / "prometheus.yml").read_text())["scrape_configs"]
    port = image.env["CTXBUDGET_METRICS_LISTEN"].split(":")[1]
    assert job["static_configs"][0]["targets"] == [f"ctxbudget:{port}"]
    port = services["proxy"]["environment"]["CTXBUDGET_PROXY_METRICS_LISTEN"].split(":")[1]
    assert proxy_job["static_configs"][0]["targets"] == [f"proxy:{port}"]


def test_grafana_is_pointed_at_prometheus_and_at_the_dashboards(services):
    grafana = services["grafana"]
    (source,) = only_file_in(grafana, "/etc/grafana/provisioning/datasources/")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    (provider,) = only_file_in(grafana, "/etc/grafana/provisioning/dashboards/")["providers"]
    folder = provider["options"]["path"]
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert (mounted(grafana)[folder] / home.relative_to(folder)).is_file()
