# TLS and an external Redis. You supply the Secrets ctxbudget-keys, ctxbudget-redis and
# ctxbudget-tls: see docs/operate.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ctxbudget
resources:
  - ../../base
  - network-policy.yaml
components:
  - ../../components/namespace
  - ../../components/monitoring # needs the Prometheus Operator
  # - ../../components/tokenizers # for self-hosted models
images:
  - name: ctxbudget
    newName: registry.example.com/ctxbudget
    newTag: 0.2.0
patches:
  - path: deployment.yaml
  - path: autoscaler.yaml
