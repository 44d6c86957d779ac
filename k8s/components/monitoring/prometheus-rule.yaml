# Generated from alerts.yaml by `make monitoring`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ctxbudget
  labels:
    app.kubernetes.io/name: ctxbudget
spec:
  groups:
    - name: ctxbudget-context
      rules:
        # Pressure and not occupancy: a model with an input cap overflows in a window far from full.
        - alert: CtxbudgetSustainedPressure
          expr: |
            1 - sum by (namespace, tenant, model) (rate(ctxbudget_pressure_ratio_bucket{le="1.0"}[10m]))
              / sum by (namespace, tenant, model) (rate(ctxbudget_pressure_ratio_count[10m])) > 0.25
            and sum by (namespace, tenant, model) (increase(ctxbudget_pressure_ratio_count[10m])) >= 50
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $value | humanizePercentage }} of {{ $labels.tenant }}'s prompts to
              {{ $labels.model }} are past the compaction line.
            runbook: docs/monitoring.md#ctxbudgetsustainedpressure

        - alert: CtxbudgetProviderOverflows
          expr: |
            sum by (namespace, tenant, model) (increase(ctxbudget_provider_failures_total{kind="context_overflow"}[15m])) >= 5
            and sum by (namespace, tenant, model) (rate(ctxbudget_provider_failures_total{kind="context_overflow"}[15m]))
              / sum by (namespace, tenant, model) (rate(ctxbudget_decisions_total[15m])) > 0.001
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $labels.model }} refused {{ $value | printf "%.0f" }} of {{ $labels.tenant }}'s
              prompts as too long in 15 minutes.
            runbook: docs/monitoring.md#ctxbudgetprovideroverflows

        # Against the tenant's own past, as some harnesses always have many rejections of one kind.
        - alert: CtxbudgetAnchorRejectionSurge
          expr: |
            sum by (namespace, tenant, reason) (rate(ctxbudget_anchor_rejections_total{reason!~"not_assistant|superseded|store_unavailable"}[10m]))
              / ignoring (reason) group_left sum by (namespace, tenant) (rate(ctxbudget_decisions_total[10m]))
            > 0.2
            > 2 * sum by (namespace, tenant, reason) (rate(ctxbudget_anchor_rejections_total[1d] offset 1h))
              / ignoring (reason) group_left sum by (namespace, tenant) (rate(ctxbudget_decisions_total[1d] offset 1h))
            and ignoring (reason) sum by (namespace, tenant) (increase(ctxbudget_decisions_total[10m])) >= 50
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $labels.tenant }}'s anchors are rejected as {{ $labels.reason }} in
              {{ $value | humanizePercentage }} of steps, over twice as often as usual.
            runbook: docs/monitoring.md#ctxbudgetanchorrejectionsurge

        - alert: CtxbudgetEstimateDrift
          expr: |
            1 - sum by (namespace, tenant, model) (rate(ctxbudget_estimate_error_ratio_bucket{source="anchored", le="0.05"}[30m]))
              / sum by (namespace, tenant, model) (rate(ctxbudget_estimate_error_ratio_count{source="anchored"}[30m])) > 0.2
            and sum by (namespace, tenant, model) (increase(ctxbudget_estimate_error_ratio_count{source="anchored"}[30m])) >= 100
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $value | humanizePercentage }} of {{ $labels.tenant }}'s anchored estimates for
              {{ $labels.model }} miss by more than 5%.
            runbook: docs/monitoring.md#ctxbudgetestimatedrift

        - alert: CtxbudgetUpperBoundExceeded
          expr: |
            sum by (namespace, tenant, model) (rate(ctxbudget_upper_bound_exceeded_total[30m]))
              / sum by (namespace, tenant, model) (rate(ctxbudget_estimate_error_ratio_count[30m])) > 0.05
            and sum by (namespace, tenant, model) (increase(ctxbudget_estimate_error_ratio_count[30m])) >= 100
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $labels.model }} counts more than the upper bound for
              {{ $value | humanizePercentage }} of {{ $labels.tenant }}'s prompts.
            runbook: docs/monitoring.md#ctxbudgetupperboundexceeded

        - alert: CtxbudgetSummariesFailing
          expr: |
            sum by (namespace, tenant, model) (rate(ctxbudget_summarizing_calls_total{result!~"taken|abandoned"}[30m]))
              / sum by (namespace, tenant, model) (rate(ctxbudget_summarizing_calls_total[30m])) > 0.6
            and sum by (namespace, tenant, model) (increase(ctxbudget_summarizing_calls_total[30m])) >= 10
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $value | humanizePercentage }} of {{ $labels.tenant }}'s summary calls to
              {{ $labels.model }} give no summary.
            runbook: docs/monitoring.md#ctxbudgetsummariesfailing

        - alert: CtxbudgetViewsThrownAway
          expr: |
            sum by (namespace, tenant) (rate(ctxbudget_views_total{outcome="thrown_away"}[30m]))
              / sum by (namespace, tenant) (rate(ctxbudget_remedies_total{kind="summarized"}[30m])) > 0.25
            and sum by (namespace, tenant) (increase(ctxbudget_views_total{outcome="thrown_away"}[30m])) >= 10
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $value | humanizePercentage }} of {{ $labels.tenant }}'s summaries replace one that
              was thrown away.
            runbook: docs/monitoring.md#ctxbudgetviewsthrownaway

    - name: ctxbudget-service
      rules:
        - alert: CtxbudgetDown
          expr: |
            max by (namespace) (up{job="ctxbudget"}) == 0 or absent(up{job="ctxbudget"})
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: Prometheus reaches no replica of ctxbudget.
            runbook: docs/monitoring.md#ctxbudgetdown

        - alert: CtxbudgetRedisDegraded
          expr: |
            sum by (namespace) (rate(ctxbudget_degraded_answers_total[5m]))
              / sum by (namespace) (rate(ctxbudget_decisions_total[5m])) > 0.05
            and sum by (namespace) (increase(ctxbudget_degraded_answers_total[5m])) >= 10
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value | humanizePercentage }} of verdicts are given without a working Redis."
            runbook: docs/monitoring.md#ctxbudgetredisdegraded

        # Replicas count live sessions every few seconds, so this fires with no traffic too.
        - alert: CtxbudgetRedisErrors
          expr: |
            sum by (namespace, operation) (rate(ctxbudget_store_errors_total[5m])) > 0.1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: Redis {{ $labels.operation }}s fail {{ $value | printf "%.1f" }} times a second.
            runbook: docs/monitoring.md#ctxbudgetrediserrors

        - alert: CtxbudgetErrors
          expr: |
            sum by (namespace, method) (rate(ctxbudget_rpcs_total{code=~"internal|unavailable"}[5m]))
              / sum by (namespace, method) (rate(ctxbudget_rpcs_total[5m])) > 0.02
            and sum by (namespace, method) (increase(ctxbudget_rpcs_total{code=~"internal|unavailable"}[5m])) >= 10
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: "{{ $value | humanizePercentage }} of {{ $labels.method }} calls fail."
            runbook: docs/monitoring.md#ctxbudgeterrors

        - alert: CtxbudgetSlow
          expr: |
            1 - sum by (namespace) (rate(ctxbudget_rpc_duration_seconds_bucket{method="decide", le="0.25"}[5m]))
              / sum by (namespace) (rate(ctxbudget_rpc_duration_seconds_count{method="decide"}[5m])) > 0.01
            and sum by (namespace) (increase(ctxbudget_rpc_duration_seconds_count{method="decide"}[5m])) >= 100
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of Decide calls take more than 250 ms."
            runbook: docs/monitoring.md#ctxbudgetslow

        - alert: CtxbudgetTenantSlow
          expr: |
            1 - sum by (namespace, tenant) (rate(ctxbudget_tenant_rpc_duration_seconds_bucket{le="1.0"}[5m]))
              / sum by (namespace, tenant) (rate(ctxbudget_tenant_rpc_duration_seconds_count[5m])) > 0.1
            and sum by (namespace, tenant) (increase(ctxbudget_tenant_rpc_duration_seconds_count[5m])) >= 50
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $value | humanizePercentage }} of {{ $labels.tenant }}'s calls take more than a second.
            runbook: docs/monitoring.md#ctxbudgettenantslow

        - alert: CtxbudgetQueueWait
          expr: |
            1 - sum by (namespace, tenant) (rate(ctxbudget_queue_wait_seconds_bucket{le="0.25"}[5m]))
              / sum by (namespace, tenant) (rate(ctxbudget_queue_wait_seconds_count[5m])) > 0.1
            and sum by (namespace, tenant) (increase(ctxbudget_queue_wait_seconds_count[5m])) >= 50
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $value | humanizePercentage }} of {{ $labels.tenant }}'s calls queue for more than 250 ms.
            runbook: docs/monitoring.md#ctxbudgetqueuewait

        - alert: CtxbudgetThreadWait
          expr: |
            1 - sum by (namespace, tenant) (rate(ctxbudget_thread_wait_seconds_bucket{le="1.0"}[5m]))
              / sum by (namespace, tenant) (rate(ctxbudget_thread_wait_seconds_count[5m])) > 0.1
            and sum by (namespace, tenant) (increase(ctxbudget_thread_wait_seconds_count[5m])) >= 50
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $value | humanizePercentage }} of {{ $labels.tenant }}'s large prompts wait more than a
              second for a thread.
            runbook: docs/monitoring.md#ctxbudgetthreadwait

        - alert: CtxbudgetCallsShed
          expr: |
            sum by (namespace, tenant, reason) (rate(ctxbudget_shed_calls_total[5m])) > 0.1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $labels.tenant }} has {{ $value | printf "%.1f" }} calls a second shed
              ({{ $labels.reason }}).
            runbook: docs/monitoring.md#ctxbudgetcallsshed

        - alert: CtxbudgetCallsRefused
          expr: |
            sum by (namespace, tenant, reason) (rate(ctxbudget_refused_calls_total{reason!="overload"}[5m])) > 0.1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $labels.tenant }} has {{ $value | printf "%.1f" }} calls a second refused
              ({{ $labels.reason }}).
            runbook: docs/monitoring.md#ctxbudgetcallsrefused

        # Memory that a process has once used tends to stay resident, so a short wait is enough.
        - alert: CtxbudgetMemoryHigh
          expr: |
            max by (namespace, instance) (
              (process_resident_memory_bytes + ctxbudget_reader_resident_memory_bytes)
                / ctxbudget_memory_limit_bytes
            ) > 0.9
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory limit."
            runbook: docs/monitoring.md#ctxbudgetmemoryhigh

        - alert: CtxbudgetReloadFailed
          expr: |
            min by (namespace, file) (ctxbudget_config_last_reload_successful) == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A change to the {{ $labels.file }} files is being ignored. New pods may not start.
            runbook: docs/monitoring.md#ctxbudgetreloadfailed

    - name: ctxbudget-spend
      rules:
        # A session that ends at its own budget is what that budget is for.
        - alert: CtxbudgetBudgetNearlyUsed
          expr: |
            max by (namespace, tenant, budget) (max_over_time(ctxbudget_budget_used_ratio{budget!~"session/.*"}[5m])) > 0.8
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $labels.tenant }} has used {{ $value | humanizePercentage }} of the budget
              {{ $labels.budget }}.
            runbook: docs/monitoring.md#ctxbudgetbudgetnearlyused

        # The gauge goes within four minutes of a session's last call, so this one is still running.
        - alert: CtxbudgetRunawaySession
          expr: |
            max by (namespace, tenant) (ctxbudget_top_session_usd) > 50
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: >-
              A session of {{ $labels.tenant }} has spent ${{ $value | printf "%.0f" }}, and is still
              running.
            runbook: docs/monitoring.md#ctxbudgetrunawaysession

        - alert: CtxbudgetReportsDropped
          expr: |
            sum by (namespace, tenant) (increase(ctxbudget_dropped_reports_total[15m])) > 0
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ $value | printf "%.0f" }} of {{ $labels.tenant }}'s calls are missing from the ledger.
            runbook: docs/monitoring.md#ctxbudgetreportsdropped
