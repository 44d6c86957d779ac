global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: ctxbudget
    static_configs:
      - targets: ["ctxbudget:9464"]
        labels:
          namespace: compose
  - job_name: ctxbudget-proxy
    static_configs:
      - targets: ["proxy:9465"]
