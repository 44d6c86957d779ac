"""What a real API server makes of the overlays."""

import copy
import json
from pathlib import Path

import pytest

from tests.deploy.api_server import api_server

CRDS = Path(__file__).with_name("monitoring-crds.yaml")
DRY_RUN = ("apply", "--dry-run=server", "--validate=strict")


def succeeds(done):
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, overlays):
    with api_server(tmp_path_factory.mktemp("cluster")) as kubectl:
        succeeds(kubectl("create", "-f", CRDS))
        succeeds(kubectl("wait", "--for=condition=Established", "--timeout=120s", "-f", CRDS))
        # A dry run makes no namespace, and there is no controller to make its account.
        namespace = overlays["standalone"].one("Namespace")
        succeeds(kubectl("apply", "-f-", stdin=json.dumps(namespace)))
        succeeds(kubectl("create", "serviceaccount", "default", "-n", "ctxbudget"))
        yield kubectl


def as_pod(name, template):
    spec = copy.deepcopy(template["spec"])
    volumes = spec.setdefault("volumes", [])
    mounted = {mount["name"] for mount in spec["containers"][0].get("volumeMounts", ())}
    for claim in mounted - {volume["name"] for volume in volumes}:
        volumes.append({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
    metadata = {**template["metadata"], "name": name, "namespace": "ctxbudget"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def test_the_overlay_passes_a_server_side_dry_run(kubectl, overlay):
    report = succeeds(kubectl(*DRY_RUN, "-k", overlay.folder))
    assert report.count("(server dry run)") == len(overlay.objects)


def test_its_pods_are_admitted_under_the_restricted_profile(kubectl, overlay):
    pods = [as_pod(name, template) for name, template in overlay.pods().items()]
    report = succeeds(kubectl(*DRY_RUN, "-f-", stdin="".join(map(json.dumps, pods))))
    assert "pod/ctxbudget created" in report


def test_an_agent_with_the_sidecar_is_admitted_under_it_too(kubectl, agents):
    pod = as_pod("agent", agents.pods()["agent"])
    assert "pod/agent created" in succeeds(kubectl(*DRY_RUN, "-f-", stdin=json.dumps(pod)))


def test_the_namespace_refuses_a_pod_and_a_deployment_outside_the_profile(kubectl, overlays):
    deployment = copy.deepcopy(overlays["production"].one("Deployment"))
    template = deployment["spec"]["template"]
    del template["spec"]["securityContext"]["seccompProfile"]
    for unsafe in (deployment, as_pod("unsafe", template)):
        done = kubectl(*DRY_RUN, "-f-", stdin=json.dumps(unsafe))
        assert done.returncode != 0
        assert 'PodSecurity "restricted' in done.stderr


@pytest.mark.parametrize("kind", ["Deployment", "ServiceMonitor", "PrometheusRule"])
def test_a_misspelt_field_is_refused(kubectl, overlays, kind):
    misspelt = copy.deepcopy(overlays["production"].one(kind))
    misspelt["spec"]["selektor"] = {}
    done = kubectl(*DRY_RUN, "-f-", stdin=json.dumps(misspelt))
    assert done.returncode != 0
    assert 'unknown field "spec.selektor"' in done.stderr
