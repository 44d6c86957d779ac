apiVersion: apps/v1
kind: Deployment
metadata:
  name: ctxbudget-proxy
  labels:
    app.kubernetes.io/name: ctxbudget-proxy
spec:
  # Each uses one core at most. Any replica can take any request, as the service holds the state.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: ctxbudget-proxy
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ctxbudget-proxy
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9465"
    spec:
      automountServiceAccountToken: false
      # Service links would add CTXBUDGET_PROXY_* variables beside the proxy's own.
      enableServiceLinks: false
      # Longer than both stages of the drain, below, and the last reports.
      terminationGracePeriodSeconds: 330
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ctxbudget-proxy
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: ctxbudget-proxy
          image: ctxbudget:local
          command: [ctxbudget-proxy]
          args:
            - serve
            - --upstream=/openai=https://api.openai.com
            - --upstream=/anthropic=https://api.anthropic.com
          # It has no key of its own, so each caller must send its tenant's in x-ctxbudget-key.
          env:
            - name: CTXBUDGET_ADDRESS
              value: dns:///ctxbudget-headless.ctxbudget.svc.cluster.local:50051
            - name: CTXBUDGET_PROXY_LISTEN
              value: 0.0.0.0:8787
            - name: CTXBUDGET_PROXY_METRICS_LISTEN
              value: 0.0.0.0:9465
            # Time for endpoints to drop the pod while it still answers.
            - name: CTXBUDGET_PROXY_DRAIN_DELAY_SECONDS
              value: "10"
            # A model may write one answer for minutes.
            - name: CTXBUDGET_PROXY_DRAIN_SECONDS
              value: "300"
            # A body takes several times its size while it is fitted.
            - name: CTXBUDGET_PROXY_MAX_HELD_MB
              value: "256"
          ports:
            - name: http
              containerPort: 8787
            - name: metrics
              containerPort: 9465
          resources:
            requests:
              cpu: 250m
              memory: 192Mi
            limits:
              memory: 2Gi
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
