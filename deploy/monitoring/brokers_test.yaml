# Unit tests of the alerts about brokers, for `promtool test rules`. A sample is a minute.
# Each test ends by listing all that fired within the hour, so its other series stayed quiet throughout.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: ReconqNoBroker
    interval: 1m
    input_series:
      # Both go. Another install in the same namespace does not hide that.
      - {series: 'reconq_store_up{namespace="a", job="reconq", instance="one"}', values: 1x9 stale _x39 1x10}
      - {series: 'reconq_store_up{namespace="a", job="reconq", instance="two"}', values: 1x4 stale}
      - {series: 'reconq_store_up{namespace="a", job="other", instance="one"}', values: 1x60}
      # One of two goes.
      - {series: 'reconq_store_up{namespace="b", job="reconq", instance="one"}', values: 1x60}
      - {series: 'reconq_store_up{namespace="b", job="reconq", instance="two"}', values: 1x4 stale}
      # The only one is replaced, with a short gap.
      - {series: 'reconq_store_up{namespace="c", job="reconq", instance="one"}', values: 1x9 stale}
      - {series: 'reconq_store_up{namespace="c", job="reconq", instance="two"}', values: _x13 1x47}
    alert_rule_test:
      - {alertname: ReconqNoBroker, eval_time: 14m, exp_alerts: []}
      - alertname: ReconqNoBroker
        eval_time: 49m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job: reconq}
            exp_annotations:
              summary: No reconq broker answers Prometheus.
              description: "No broker of reconq can be scraped."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqnobroker
      - {alertname: ReconqNoBroker, eval_time: 50m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqNoBroker", namespace="a", job="reconq"}', value: 1}

  - name: ReconqStoreDown
    interval: 1m
    input_series:
      - {series: 'reconq_store_up{namespace="a", job="reconq", instance="one"}', values: 1x9 0x9 1x40}
      - {series: 'reconq_store_up{namespace="a", job="reconq", instance="two"}', values: 1x9 0x9 1x40}
      # One broker still serves.
      - {series: 'reconq_store_up{namespace="b", job="reconq", instance="one"}', values: 0x60}
      - {series: 'reconq_store_up{namespace="b", job="reconq", instance="two"}', values: 1x60}
      # A failover.
      - {series: 'reconq_store_up{namespace="c", job="reconq", instance="one"}', values: 1x9 0 0 1x48}
    alert_rule_test:
      - {alertname: ReconqStoreDown, eval_time: 12m, exp_alerts: []}
      - alertname: ReconqStoreDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job: reconq}
            exp_annotations:
              summary: No reconq broker can reach Redis.
              description: "No broker of reconq can reach Redis, or all of its shards."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqstoredown
      - {alertname: ReconqStoreDown, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqStoreDown", namespace="a", job="reconq"}', value: 1}

  - name: ReconqManifestInvalid
    interval: 1m
    input_series:
      - {series: 'reconq_manifests_valid{namespace="a", job="reconq", instance="one"}', values: 0x29 1x30}
      - {series: 'reconq_manifests_valid{namespace="a", job="reconq", instance="two"}', values: 1x60}
      # A mistake that is soon mended.
      - {series: 'reconq_manifests_valid{namespace="b", job="reconq", instance="one"}', values: 0x5 1x54}
    alert_rule_test:
      - {alertname: ReconqManifestInvalid, eval_time: 9m, exp_alerts: []}
      - alertname: ReconqManifestInvalid
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq}
            exp_annotations:
              summary: A reconq manifest has a mistake.
              description: "A broker of reconq has refused an edit to its manifests."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqmanifestinvalid
      - {alertname: ReconqManifestInvalid, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqManifestInvalid", namespace="a", job="reconq"}', value: 1}
