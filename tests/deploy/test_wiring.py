"""References between objects, which an API server does not check."""

import pytest

from tests.deploy.manifests import allowed_ports, selects
from tests.deploy.tools import ROOT, attempt, run


def selected(overlay, labels):
    return [name for name, pod in overlay.pods().items() if selects(labels, pod)]


def ports(pod):
    return {port["name"]: port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]}


def test_each_service_leads_to_one_workload_whose_policy_opens_just_those_ports(overlay):
    served = {name: set() for name in overlay.pods()}
    for service in overlay.all("Service"):
        (name,) = selected(overlay, service["spec"]["selector"])
        for port in service["spec"]["ports"]:
            # A headless Service maps no ports: its clients dial the pod.
            assert ports(overlay.pods()[name])[port["targetPort"]] == port["port"]
            served[name].add(port["port"])
    for name, pod in overlay.pods().items():
        assert allowed_ports(overlay, pod, "ingress") == served[name]


def test_the_server_may_reach_dns_and_redis(overlay):
    assert allowed_ports(overlay, overlay.pods()["ctxbudget"], "egress") >= {53, 6379}


def test_production_may_reach_sentinel_and_memorystore_but_not_the_web(overlays):
    overlay = overlays["production"]
    allowed = allowed_ports(overlay, overlay.pods()["ctxbudget"], "egress")
    assert allowed >= {6378, 6380, 26379, *range(11_000, 13_048)}
    assert not allowed & {80, 443}


def test_the_autoscaler_the_budget_and_the_spread_apply_to_the_server(overlay):
    deployment = overlay.one("Deployment", "ctxbudget")
    scaler = overlay.one("HorizontalPodAutoscaler")["spec"]
    assert scaler["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    assert "replicas" not in deployment["spec"]
    budget = overlay.one("PodDisruptionBudget", "ctxbudget")["spec"]
    assert budget["maxUnavailable"] < scaler["minReplicas"]
    spreads = deployment["spec"]["template"]["spec"]["topologySpreadConstraints"]
    assert "kubernetes.io/hostname" in [spread["topologyKey"] for spread in spreads]
    for selector in (budget["selector"], *(spread["labelSelector"] for spread in spreads)):
        assert selected(overlay, selector["matchLabels"]) == ["ctxbudget"]


def test_the_drain_fits_the_grace_period(overlay):
    pod = overlay.pods()["ctxbudget"]["spec"]
    env = {variable["name"]: variable.get("value") for variable in pod["containers"][0]["env"]}
    drain = float(env["CTXBUDGET_DRAIN_DELAY_SECONDS"]) + float(env["CTXBUDGET_DRAIN_SECONDS"])
    assert drain < pod["terminationGracePeriodSeconds"]


@pytest.mark.parametrize("name", ["monitoring", "production"])
def test_each_pod_is_scraped_once_as_the_job_that_alerts_expect(overlays, name):
    overlay = overlays[name]
    monitor = overlay.one("ServiceMonitor")["spec"]
    labels = monitor["selector"]["matchLabels"]
    (service,) = [each for each in overlay.all("Service") if selects(labels, each)]
    (endpoint,) = monitor["endpoints"]
    assert endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]
    job = service["metadata"]["labels"][monitor["jobLabel"]]
    assert f'up{{job="{job}"}}' in str(overlay.one("PrometheusRule"))


def test_no_key_is_committed_and_generated_ones_are_ignored(overlays):
    assert overlays["production"].all("Secret") == []
    found = attempt("git", "grep", "-lE", "sha256:[0-9a-f]{64}", "k8s", ":!k8s/image", cwd=ROOT)
    assert (found.returncode, found.stdout) == (1, "")
    made = list((overlays["standalone"].folder / "secrets").iterdir())
    paths = [f"k8s/overlays/standalone/secrets/{file.name}" for file in made]
    assert run("git", "check-ignore", *paths, cwd=ROOT).split() == paths
    assert {file.stat().st_mode & 0o777 for file in made} == {0o600}


def test_making_secrets_again_keeps_them(overlays):
    folder = overlays["standalone"].folder
    before = {file: file.read_bytes() for file in folder.glob("secrets/*")}
    run("sh", folder / "make-secrets.sh")
    assert {file: file.read_bytes() for file in folder.glob("secrets/*")} == before
