# Mounts self-hosted models' tokenizer folders from the claim ctxbudget-tokenizers, which you
# supply: see k8s/README.md. They do not fit in a ConfigMap, which holds at most 1 MiB.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
