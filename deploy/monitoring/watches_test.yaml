# Unit tests of the alerts about watches, for `promtool test rules`. A sample is a minute.
# Each test ends by listing all that fired within the hour, so its other series stayed quiet throughout.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: ReconqWatchDown
    interval: 1m
    input_series:
      # On one broker it comes up for a moment.
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="one", queue="sites", watch="secret", state="retrying"}', values: 1x39 0x20}
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="two", queue="sites", watch="secret", state="retrying"}', values: 1x4 0 1x33 0x20}
      - {series: 'reconq_watch_state{namespace="b", job="reconq", instance="one", queue="sites", watch="secret", state="retrying"}', values: 0x60}
      # The other broker's watch feeds the queue.
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="one", queue="half", watch="secret", state="retrying"}', values: 1x60}
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="two", queue="half", watch="secret", state="retrying"}', values: 0x60}
      # An optional watch of a kind that is not installed.
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="one", queue="optional", watch="secret", state="pending"}', values: 1x60}
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="one", queue="optional", watch="secret", state="retrying"}', values: 0x60}
      # The API server restarts.
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="one", queue="brief", watch="secret", state="retrying"}', values: 0x9 1x3 0x46}
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="one", queue="paused", watch="secret", state="retrying"}', values: 1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
      # Without Redis, nothing says whether it is paused.
      - {series: 'reconq_watch_state{namespace="c", job="reconq", instance="one", queue="sites", watch="secret", state="retrying"}', values: 1x60}
      - {series: 'reconq_store_up{namespace="c", job="reconq", instance="one"}', values: 0x60}
    alert_rule_test:
      - {alertname: ReconqWatchDown, eval_time: 7m, exp_alerts: []}
      - alertname: ReconqWatchDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job: reconq, queue: sites, watch: secret}
            exp_annotations:
              summary: A watch fails on every broker.
              description: "The watch secret of sites keeps failing, so changes start no runs."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqwatchdown
      - {alertname: ReconqWatchDown, eval_time: 45m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqWatchDown", namespace="a", job="reconq", queue="sites"}', value: 1}
          - {labels: '{alertname="ReconqStoreDown", namespace="c", job="reconq"}', value: 1}

  - name: ReconqWatchLagging
    interval: 1m
    input_series:
      # One broker lags, and the other's watch is down.
      - {series: 'reconq_watch_lag_seconds{namespace="a", job="reconq", instance="one", queue="sites", watch="secret"}', values: 90x29 0x30}
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="one", queue="sites", watch="secret", state="retrying"}', values: 0x60}
      - {series: 'reconq_watch_lag_seconds{namespace="a", job="reconq", instance="two", queue="sites", watch="secret"}', values: 0x60}
      - {series: 'reconq_watch_state{namespace="a", job="reconq", instance="two", queue="sites", watch="secret", state="retrying"}', values: 1x60}
      # The other broker keeps up.
      - {series: 'reconq_watch_lag_seconds{namespace="a", job="reconq", instance="one", queue="half", watch="secret"}', values: 90x60}
      - {series: 'reconq_watch_lag_seconds{namespace="a", job="reconq", instance="two", queue="half", watch="secret"}', values: 0x60}
      # A burst.
      - {series: 'reconq_watch_lag_seconds{namespace="a", job="reconq", instance="one", queue="brief", watch="secret"}', values: 90x5 0x54}
      - {series: 'reconq_watch_lag_seconds{namespace="a", job="reconq", instance="one", queue="paused", watch="secret"}', values: 90x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
      # Redis is away, which has its own alert.
      - {series: 'reconq_watch_lag_seconds{namespace="b", job="reconq", instance="one", queue="sites", watch="secret"}', values: 0+60x60}
      - {series: 'reconq_store_up{namespace="b", job="reconq", instance="one"}', values: 0x60}
    alert_rule_test:
      - {alertname: ReconqWatchLagging, eval_time: 9m, exp_alerts: []}
      - alertname: ReconqWatchLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites, watch: secret}
            exp_annotations:
              summary: A watch's changes reach the queue late.
              description: "The watch secret of sites is 1m 30s behind."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqwatchlagging
      - {alertname: ReconqWatchLagging, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqWatchLagging", namespace="a", job="reconq", queue="sites"}', value: 1}
          - {labels: '{alertname="ReconqStoreDown", namespace="b", job="reconq"}', value: 1}
