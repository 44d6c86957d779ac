apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ctxbudget-proxy
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ctxbudget-proxy
