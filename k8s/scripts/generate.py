"""Usage: python -m k8s.scripts.generate FOLDER, where FOLDER holds alerts.yaml."""

import json
import sys
import textwrap
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from k8s.scripts import context_pressure, service_health, spend

RULE_HEADER = """\
# Generated from alerts.yaml by `make monitoring`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ctxbudget
  labels:
    app.kubernetes.io/name: ctxbudget
spec:
"""


def generated_files(folder: Path) -> dict[Path, str]:
    alerts = (folder / "alerts.yaml").read_text()
    groups = alerts[alerts.index("\ngroups:") + 1 :]
    files = {folder / "prometheus-rule.yaml": RULE_HEADER + textwrap.indent(groups, "  ")}
    for name, dashboard in (
        ("context-pressure", context_pressure.build()),
        ("service-health", service_health.build()),
        ("spend", spend.build()),
    ):
        text = json.dumps(dashboard, cls=JSONEncoder, indent=2, sort_keys=True)
        files[folder / "dashboards" / f"{name}.json"] = text + "\n"
    return files


if __name__ == "__main__":
    for path, content in generated_files(Path(sys.argv[1])).items():
        path.write_text(content)
