import copy
import json
from collections import Counter

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from k8s.scripts.generate import generated_files
from tests.deploy.dashboards import DASHBOARDS, variables
from tests.deploy.tools import MONITORING


@pytest.fixture(params=DASHBOARDS)
def board(request):
    return DASHBOARDS[request.param]


def through_the_sdk(board):
    """The SDK's models drop every key that is not in Grafana's schema."""
    register_default_plugins()
    text = json.dumps(Dashboard.from_json(board), cls=JSONEncoder)
    # They add an empty `custom` to panels that have no such settings.
    return json.loads(text.replace(', "custom": {}', ""))


def test_generated_files_are_current():
    files = generated_files(MONITORING)
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert not stale, "run `make monitoring`"
    assert set(MONITORING.glob("dashboards/*")) < set(files)


def test_grafana_s_sdk_reads_every_key(board):
    assert through_the_sdk(board) == board


@pytest.mark.parametrize("kind", ["stat", "timeseries", "heatmap"])
def test_grafana_s_sdk_would_drop_a_misspelt_option(kind):
    board = DASHBOARDS["context-pressure"]
    misspelt = copy.deepcopy(board)
    next(panel for panel in misspelt["panels"] if panel["type"] == kind)["options"]["legned"] = {}
    assert through_the_sdk(misspelt) == board


def test_every_query_goes_to_the_chosen_data_source(board):
    assert list(variables(board)) == ["datasource", "namespace", "tenant", "model"]
    targets = [target for panel in board["panels"] for target in panel.get("targets", ())]
    assert {target["datasource"]["uid"] for target in targets} == {"${datasource}"}


def test_panels_tile_the_grid(board):
    cells = Counter(
        (x, y)
        for at in (panel["gridPos"] for panel in board["panels"])
        for x in range(at["x"], at["x"] + at["w"])
        for y in range(at["y"], at["y"] + at["h"])
    )
    height = max(y for _, y in cells) + 1
    assert cells == Counter((x, y) for x in range(24) for y in range(height))


@pytest.mark.parametrize("name", ["monitoring", "production"])
def test_the_overlay_ships_the_dashboards_for_grafana_s_sidecar(overlays, name):
    maps = overlays[name].all("ConfigMap")
    (shipped,) = [m["data"] for m in maps if "grafana_dashboard" in m["metadata"]["labels"]]
    assert {file: json.loads(text) for file, text in shipped.items()} == {
        f"{stem}.json": board for stem, board in DASHBOARDS.items()
    }
    # `kubectl apply` copies an object into an annotation, and those may total 256 KiB.
    assert len(json.dumps(shipped)) < 256 * 1024
