"""What the kubelet gives a container: its variables, its arguments and its mounted files."""

import base64
import math
import re
import tempfile
from pathlib import Path


class Container:
    """The one container of a pod template, or its `sidecar`. Its mounts are made under `root`.

    `secrets` are those that the operator supplies, as {name: {key: bytes}}.
    """

    def __init__(self, manifests, workload, root, secrets=None, *, sidecar=None):
        self.pod = manifests.pods()[workload]["spec"]
        sidecars = [each for each in self.pod.get("initContainers", ()) if each["name"] == sidecar]
        (self.spec,) = sidecars if sidecar else self.pod["containers"]
        self._mounts = self.spec.get("volumeMounts", [])
        self._root = root
        self._sources = {("Secret", name): data for name, data in (secrets or {}).items()}
        for each in manifests.all("Secret", "ConfigMap"):
            decode = base64.b64decode if each["kind"] == "Secret" else str.encode
            data = {key: decode(value) for key, value in each["data"].items()}
            self._sources[each["kind"], each["metadata"]["name"]] = data
        self._mount_all()
        assert "envFrom" not in self.spec
        values = {variable["name"]: self._value(variable) for variable in self.spec["env"]}
        self.env = {name: self._rooted(text) for name, text in values.items() if text is not None}
        self.args = [
            re.sub(r"\$\((\w+)\)", lambda name: self.env[name[1]], self._rooted(argument))
            for argument in self.spec["args"]
        ]

    def update(self, kind, name, data):
        self._sources[kind, name] = data
        self._mount_all()

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        if field := variable["valueFrom"].get("resourceFieldRef"):
            assert field["containerName"] == self.spec["name"]
            section, resource = field["resource"].split(".")
            amount = _bytes(self.spec["resources"][section][resource])
            return str(math.ceil(amount / _bytes(field["divisor"])))
        reference = variable["valueFrom"]["secretKeyRef"]
        data = self._sources["Secret", reference["name"]]
        if reference.get("optional") and reference["key"] not in data:
            return None
        return data[reference["key"]].decode()

    def _rooted(self, text):
        if not self._mounts:
            return text
        paths = "|".join(re.escape(mount["mountPath"]) for mount in self._mounts)
        return re.sub(rf"(?:^|(?<==))(?:{paths})", lambda path: f"{self._root}{path[0]}", text)

    def _mount_all(self):
        volumes = {volume["name"]: volume for volume in self.pod.get("volumes", ())}
        for mount in self._mounts:
            assert "subPath" not in mount, "it would never be updated"
            folder = self._root / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            if mount["name"] in volumes:  # the others are claims, which start empty
                _project(folder, self._files(volumes[mount["name"]]))

    def _files(self, volume):
        if "persistentVolumeClaim" in volume:
            return {}
        if "configMap" in volume:
            return self._sources["ConfigMap", volume["configMap"]["name"]]
        secret = volume["secret"]
        data = self._sources["Secret", secret["secretName"]]
        if "items" not in secret:
            return data
        items = [i for i in secret["items"] if i["key"] in data or not secret.get("optional")]
        return {item["path"]: data[item["key"]] for item in items}


def _bytes(quantity):
    return int(quantity[:-2]) * {"Mi": 2**20, "Gi": 2**30}[quantity[-2:]]


def _project(folder, files):
    """Each file is a link through `..data`, itself a link that is swapped in one step."""
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, content in files.items():
        (version / name).write_bytes(content)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").replace(folder / "..data")
