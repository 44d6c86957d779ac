apiVersion: v1
kind: Service
metadata:
  name: ctxbudget-proxy
  labels:
    app.kubernetes.io/name: ctxbudget-proxy
spec:
  selector:
    app.kubernetes.io/name: ctxbudget-proxy
  # An agent that stays with one replica sends the service only its new messages.
  sessionAffinity: ClientIP
  ports:
    - name: http
      port: 8787
      targetPort: http
    - name: metrics
      port: 9465
      targetPort: metrics
