# For your agents' own kustomization: adds the proxy to each Deployment that has the label
# ctxbudget-proxy=sidecar. You supply the Secret ctxbudget-api-key: see docs/proxy.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
    target:
      kind: Deployment
      labelSelector: ctxbudget-proxy=sidecar
