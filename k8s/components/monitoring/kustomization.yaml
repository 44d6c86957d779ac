apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service-monitor.yaml
  - prometheus-rule.yaml
configMapGenerator:
  - name: ctxbudget-dashboards
    files:
      - dashboards/context-pressure.json
      - dashboards/service-health.json
      - dashboards/spend.json
    options:
      disableNameSuffixHash: true
      labels:
        # What the sidecar of Grafana's Helm chart looks for.
        grafana_dashboard: "1"
patches:
  # kube-prometheus-stack picks up only what bears the name of its Helm release.
  - target:
      group: monitoring.coreos.com
    patch: |-
      - op: add
        path: /metadata/labels/release
        value: kube-prometheus-stack
