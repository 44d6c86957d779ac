apiVersion: apps/v1
kind: Deployment
metadata:
  name: ctxbudget
spec:
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ctxbudget
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: ctxbudget
          env:
            - name: CTXBUDGET_TLS_CERT
              value: /etc/ctxbudget/tls/tls.crt
            - name: CTXBUDGET_TLS_KEY
              value: /etc/ctxbudget/tls/tls.key
            # Make it 1 where each Redis primary has two replicas: see docs/operate.md.
            - name: CTXBUDGET_REDIS_WAIT_REPLICAS
              value: "0"
          # What one replica can use, so that the autoscaler's 70% is as in docs/results.md.
          resources:
            requests:
              cpu: "1"
          volumeMounts:
            - name: tls
              mountPath: /etc/ctxbudget/tls
              readOnly: true
            - name: redis-ca
              mountPath: /etc/ctxbudget/redis
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: ctxbudget-tls
            defaultMode: 0440
        # Empty unless Redis has a private authority.
        - name: redis-ca
          secret:
            secretName: ctxbudget-redis
            optional: true
            items:
              - key: ca.crt
                path: ca.crt
