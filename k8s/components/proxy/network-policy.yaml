apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ctxbudget-proxy
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: ctxbudget-proxy
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels:
              ctxbudget-client: "true"
      ports:
        - port: 8787
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9465
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: ctxbudget
      ports:
        - port: 50051
    # DNS, and the providers. Add the port of any upstream of your own.
    - ports:
        - port: 53
          protocol: UDP
        - port: 53
          protocol: TCP
        - port: 443
