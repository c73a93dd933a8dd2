# Unit tests of the alerts about losses and their repair, for `promtool test rules`. A sample is a minute.
# Each test ends by listing all that fired within the hour, so its other series stayed quiet throughout.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: ReconqDataLost
    interval: 1m
    input_series:
      - {series: 'reconq_queue_recent_loss{namespace="a", job="reconq", instance="one", queue="sites"}', values: 0x4 1x19 0x35}
      - {series: 'reconq_queue_recent_loss{namespace="a", job="reconq", instance="one", queue="whole"}', values: 0x60}
      - {series: 'reconq_queue_recent_loss{namespace="a", job="reconq", instance="one", queue="paused"}', values: 0x39 1x20}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqDataLost, eval_time: 5m, exp_alerts: []}
      - alertname: ReconqDataLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: Redis has lost a part of a queue.
              description: "Redis lost a part of sites within the last hour."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqdatalost
      - {alertname: ReconqDataLost, eval_time: 25m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqDataLost", queue="sites"}', value: 1}
          - {labels: '{alertname="ReconqDataLost", queue="paused"}', value: 1}

  - name: ReconqReindexStuck
    interval: 1m
    input_series:
      # The series pass to the other broker while the alert waits, with a gap.
      - {series: 'reconq_queue_reindexing{namespace="a", job="reconq", instance="one", queue="sites"}', values: 1x7 stale}
      - {series: 'reconq_queue_reindexing{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x9 1x30 0x20}
      - {series: 'reconq_queue_reindexing{namespace="a", job="reconq", instance="one", queue="large"}', values: 1x10 0x49}
      - {series: 'reconq_queue_reindexing{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqReindexStuck, eval_time: 29m, exp_alerts: []}
      - alertname: ReconqReindexStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A queue's reindex does not end.
              description: "The brokers keep going through the keys of sites."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqreindexstuck
      - {alertname: ReconqReindexStuck, eval_time: 40m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqReindexStuck", queue="sites"}', value: 1}
