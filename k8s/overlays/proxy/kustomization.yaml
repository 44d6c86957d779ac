# The standalone overlay, with a shared proxy in front of it. Like that, it has no TLS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ctxbudget
resources:
  - ../standalone
components:
  - ../../components/proxy
patches:
  - target:
      kind: Deployment
      name: ctxbudget-proxy
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: CTXBUDGET_PLAINTEXT, value: "true"}
