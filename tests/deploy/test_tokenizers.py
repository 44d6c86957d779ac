"""The image counts exactly: Claude as it comes, and a self-hosted model from a mounted folder."""

import json
import re
import shutil

from tests.deploy.manifests import Manifests
from tests.deploy.pods import production_pod
from tests.deploy.tools import K8S, run

MOUNT = "/etc/ctxbudget/tokenizers"
TEMPLATE = (
    "{% for message in messages %}<turn>{{ message.role }} {{ message.content }} {% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant {% endif %}"
)
MARKER = {"id": 1, "content": "<turn>", "special": True, "normalized": False}
# Every word is one token, and so is the marker.
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [MARKER | dict.fromkeys(("single_word", "lstrip", "rstrip"), False)],
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {
        "type": "WordPiece",
        "vocab": {"<unknown>": 0, "<turn>": 1},
        "unk_token": "<unknown>",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    },
}


def test_a_pod_counts_with_the_folder_that_the_manual_mounts(image, tmp_path):
    overlay = shutil.copytree(K8S, tmp_path / "k8s") / "overlays" / "production"
    kustomization = overlay / "kustomization.yaml"
    kustomization.write_text(kustomization.read_text().replace("# - ../", "- ../"))
    manual = (K8S / "README.md").read_text().partition("## Mounting a tokenizer")[2]
    config = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    root = tmp_path / "pod"
    (tmp_path / "k8s/base/config.yaml").write_text(config.replace(MOUNT, f"{root}{MOUNT}"))

    folder = root / MOUNT.lstrip("/") / "smollm2"
    folder.mkdir(parents=True)
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    (folder / "chat_template.jinja").write_text(TEMPLATE)

    with production_pod(image, Manifests(overlay), root) as pod:
        assert MOUNT in [mount["mountPath"] for mount in pod.container.spec["volumeMounts"]]
        # <turn> system Be brief. <turn> assistant
        assert pod.decide(model="smollm2").measurement.tokens == 6


def test_the_image_has_claudes_tokenizer(image):
    script = "from ctxbudget.pricing.tokenizers import TOKENIZERS; TOKENIZERS['claude-3'].load()"
    run("python", "-I", "-c", script, env=image.env)
