apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      # An init container that restarts is started before the agent, and stopped after it.
      initContainers:
        - name: ctxbudget-proxy
          restartPolicy: Always
          image: ctxbudget:local
          command: [ctxbudget-proxy]
          args:
            - serve
            - --upstream=/openai=https://api.openai.com
            - --upstream=/anthropic=https://api.anthropic.com
          env:
            - name: CTXBUDGET_ADDRESS
              value: dns:///ctxbudget-headless.ctxbudget.svc.cluster.local:50051
            - name: CTXBUDGET_API_KEY
              valueFrom:
                secretKeyRef:
                  name: ctxbudget-api-key
                  key: key
            # Only this pod may use that key.
            - name: CTXBUDGET_PROXY_LISTEN
              value: 127.0.0.1:8787
            - name: CTXBUDGET_PROXY_METRICS_LISTEN
              value: 0.0.0.0:9465
            - name: CTXBUDGET_PROXY_MAX_HELD_MB
              value: "128"
          ports:
            - name: proxy-metrics
              containerPort: 9465
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 1Gi
          startupProbe:
            httpGet:
              path: /readyz
              port: 9465
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /healthz
              port: 9465
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
