# Unit tests of the alerts about runs, for `promtool test rules`. A sample is a minute.
# Each test ends by listing all that fired within the hour, so its other series stayed quiet throughout.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: ReconqLeasesExpiring
    interval: 1m
    input_series:
      # The series pass to the other broker while the alert waits.
      - {series: 'reconq_queue_lease_expiries_total{namespace="a", job="reconq", instance="one", queue="sites"}', values: 1000+10x7 stale}
      - {series: 'reconq_queue_leases_total{namespace="a", job="reconq", instance="one", queue="sites"}', values: 9000+100x7 stale}
      - {series: 'reconq_queue_lease_expiries_total{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x9 1090+10x51}
      - {series: 'reconq_queue_leases_total{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x9 9900+100x51}
      - {series: 'reconq_queue_lease_expiries_total{namespace="b", job="reconq", instance="one", queue="sites"}', values: 0+1x60}
      - {series: 'reconq_queue_leases_total{namespace="b", job="reconq", instance="one", queue="sites"}', values: 0+1000x60}
      # One worker crashes with all that it holds.
      - {series: 'reconq_queue_lease_expiries_total{namespace="a", job="reconq", instance="one", queue="crash"}', values: 0x9 64x50}
      - {series: 'reconq_queue_leases_total{namespace="a", job="reconq", instance="one", queue="crash"}', values: 0x9 64+1x50}
      # Old expiries do not count again on the broker that takes over.
      - {series: 'reconq_queue_lease_expiries_total{namespace="a", job="reconq", instance="one", queue="moved"}', values: 500x9 stale}
      - {series: 'reconq_queue_leases_total{namespace="a", job="reconq", instance="one", queue="moved"}', values: 900+1x9 stale}
      - {series: 'reconq_queue_lease_expiries_total{namespace="a", job="reconq", instance="two", queue="moved"}', values: _x10 500x50}
      - {series: 'reconq_queue_leases_total{namespace="a", job="reconq", instance="two", queue="moved"}', values: _x10 910+1x50}
      - {series: 'reconq_queue_lease_expiries_total{namespace="a", job="reconq", instance="one", queue="idle"}', values: 5x60}
      - {series: 'reconq_queue_leases_total{namespace="a", job="reconq", instance="one", queue="idle"}', values: 5x60}
      - {series: 'reconq_queue_lease_expiries_total{namespace="a", job="reconq", instance="one", queue="paused"}', values: 0+1x60}
      - {series: 'reconq_queue_leases_total{namespace="a", job="reconq", instance="one", queue="paused"}', values: 0+1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqLeasesExpiring, eval_time: 15m, exp_alerts: []}
      - alertname: ReconqLeasesExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A queue's workers keep losing their leases.
              description: "10% of the leases of sites expire."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqleasesexpiring
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqLeasesExpiring", namespace="a", job="reconq", queue="sites"}', value: 1}

  - name: ReconqRunsFailing
    interval: 1m
    input_series:
      # The series pass to the other broker while the alert waits. Releases are no runs.
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="sites", outcome="nack"}', values: 1000+30x7 stale}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="sites", outcome="ack"}', values: 1000+10x7 stale}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="two", queue="sites", outcome="nack"}', values: _x9 1270+30x51}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="two", queue="sites", outcome="ack"}', values: _x9 1090+10x51}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="sites", outcome="release"}', values: 0+900x60}
      - {series: 'reconq_queue_outcomes_total{namespace="b", job="reconq", instance="one", queue="sites", outcome="nack"}', values: 0+30x60}
      - {series: 'reconq_queue_outcomes_total{namespace="b", job="reconq", instance="one", queue="sites", outcome="ack"}', values: 0+900x60}
      # One broken key in an idle queue, as it backs off.
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="one-key", outcome="nack"}', values: 0 14 15 16x2 17x4 18x10 19x16 20x16 21x4}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="one-key", outcome="ack"}', values: 0x60}
      # Everything fails, for two minutes.
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="brief", outcome="nack"}', values: 0x9 500 1000x49}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="brief", outcome="ack"}', values: 0+1x60}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="idle", outcome="nack"}', values: 50x60}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="idle", outcome="ack"}', values: 5x60}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="paused", outcome="nack"}', values: 0+30x60}
      - {series: 'reconq_queue_outcomes_total{namespace="a", job="reconq", instance="one", queue="paused", outcome="ack"}', values: 0x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqRunsFailing, eval_time: 15m, exp_alerts: []}
      - alertname: ReconqRunsFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: Most of a queue's runs fail.
              description: "75% of the runs of sites fail."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqrunsfailing
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqRunsFailing", namespace="a", job="reconq", queue="sites"}', value: 1}

  - name: ReconqKeysParked
    interval: 1m
    input_series:
      # The series pass to the other broker, with a gap, and back, with an overlap.
      - {series: 'reconq_queue_keys{namespace="a", job="reconq", instance="one", queue="sites", state="parked"}', values: 3x9 stale _x18 3x20 0x10}
      - {series: 'reconq_queue_keys{namespace="a", job="reconq", instance="two", queue="sites", state="parked"}', values: _x11 3x19 stale}
      - {series: 'reconq_queue_keys{namespace="b", job="reconq", instance="one", queue="sites", state="parked"}', values: 0x60}
      - {series: 'reconq_queue_keys{namespace="b", job="reconq", instance="one", queue="sites", state="waiting"}', values: 9x60}
      # Woken by a change to its object.
      - {series: 'reconq_queue_keys{namespace="a", job="reconq", instance="one", queue="woken", state="parked"}', values: 1x19 0x40}
      - {series: 'reconq_queue_keys{namespace="a", job="reconq", instance="one", queue="paused", state="parked"}', values: 1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqKeysParked, eval_time: 29m, exp_alerts: []}
      - alertname: ReconqKeysParked
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A queue has keys that are no longer retried.
              description: "Parked keys in sites: 3."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqkeysparked
      - {alertname: ReconqKeysParked, eval_time: 50m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqKeysParked", namespace="a", job="reconq", queue="sites"}', value: 1}
