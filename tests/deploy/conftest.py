import shutil

import pytest

from tests.deploy.image import Image
from tests.deploy.manifests import OVERLAYS, Manifests
from tests.deploy.proxies import agents_with_the_sidecar
from tests.deploy.tools import K8S, run


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def overlays(tmp_path_factory):
    """Rendered from a copy, so that the user's own secrets are neither read nor replaced."""
    copy = tmp_path_factory.mktemp("clone") / "k8s"
    shutil.copytree(K8S, copy, ignore=shutil.ignore_patterns("secrets"))
    run("sh", copy / "overlays" / "standalone" / "make-secrets.sh")
    return {name: Manifests(copy / "overlays" / name) for name in OVERLAYS}


@pytest.fixture(scope="session")
def agents(overlays):
    return agents_with_the_sidecar(overlays["proxy"].folder.parents[1])


@pytest.fixture(params=OVERLAYS)
def overlay(request, overlays):
    return overlays[request.param]
