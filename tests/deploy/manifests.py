"""Rendered overlays."""

import yaml

from tests.deploy.tools import K8S, run, tool

OVERLAYS = sorted(path.name for path in (K8S / "overlays").iterdir())


class Manifests:
    def __init__(self, folder):
        self.folder = folder
        self.objects = list(yaml.safe_load_all(run(tool("kubectl"), "kustomize", folder)))

    def all(self, *kinds):
        return [each for each in self.objects if each["kind"] in kinds]

    def one(self, kind, name=None):
        (found,) = [each for each in self.all(kind) if name in (None, each["metadata"]["name"])]
        return found

    def pods(self):
        """The pod template of each workload, by the workload's name."""
        workloads = self.all("Deployment", "StatefulSet")
        return {each["metadata"]["name"]: each["spec"]["template"] for each in workloads}


def selects(labels, target):
    return labels.items() <= target["metadata"].get("labels", {}).items()


def allowed_ports(overlay, pod, direction):
    return {
        number
        for policy in overlay.all("NetworkPolicy")
        if selects(policy["spec"]["podSelector"]["matchLabels"], pod)
        for rule in policy["spec"].get(direction, ())
        for port in rule["ports"]
        for number in range(port["port"], port.get("endPort", port["port"]) + 1)
    }
