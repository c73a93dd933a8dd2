# Unit tests of the alert about loops, for `promtool test rules`. A sample is a minute.
# The test ends by listing all that fired within the hour, so its other series stayed quiet throughout.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: ReconqKeysLooping
    interval: 1m
    input_series:
      # The series pass to the other broker while the alert waits, with a gap.
      - {series: 'reconq_queue_looping_keys{namespace="a", job="reconq", instance="one", queue="sites"}', values: 2x7 stale}
      - {series: 'reconq_queue_looping_keys{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x9 2x20 0x30}
      - {series: 'reconq_queue_looping_keys{namespace="a", job="reconq", instance="one", queue="rollout"}', values: 40x10 0x49}
      - {series: 'reconq_queue_looping_keys{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
      # A pause in another install does not silence it.
      - {series: 'reconq_queue_paused{namespace="b", job="reconq", instance="one", queue="sites"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqKeysLooping, eval_time: 14m, exp_alerts: []}
      - alertname: ReconqKeysLooping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A queue has keys that run in a loop.
              description: "Looping keys in sites: 2."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqkeyslooping
      - {alertname: ReconqKeysLooping, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqKeysLooping", queue="sites"}', value: 1}
