# A local look: the service under a simulated fleet, with Grafana on http://localhost:3000.
# Nothing here asks for a key or a login, so every port is published on loopback alone.
name: ctxbudget

services:
  ctxbudget:
    build: ..
    command: [serve, --allow-unauthenticated, --redis-url=redis://redis:6379]
    read_only: true
    ports: ["127.0.0.1:50051:50051"]
    depends_on: [redis]

  fleet:
    build: ..
    command: [demo, --agents=30, --address=ctxbudget:50051, --plaintext]
    read_only: true
    # As process 1 the fleet would ignore SIGTERM.
    init: true
    restart: on-failure
    depends_on: [ctxbudget]

  # Give an agent http://127.0.0.1:8787/openai/v1 or http://127.0.0.1:8787/anthropic as its base URL.
  proxy:
    build: ..
    entrypoint: [ctxbudget-proxy]
    command:
      - serve
      - --upstream=/openai=https://api.openai.com
      - --upstream=/anthropic=https://api.anthropic.com
    environment:
      CTXBUDGET_ADDRESS: ctxbudget:50051
      CTXBUDGET_PLAINTEXT: "true"
      CTXBUDGET_PROXY_LISTEN: 0.0.0.0:8787
      CTXBUDGET_PROXY_METRICS_LISTEN: 0.0.0.0:9465
    read_only: true
    ports: ["127.0.0.1:8787:8787"]
    depends_on: [ctxbudget]

  redis:
    image: redis:8.8-alpine

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./components/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:11.6.5
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/context-pressure.json
    volumes:
      - ./compose/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/ctxbudget.yaml:ro
      - ./components/monitoring/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
