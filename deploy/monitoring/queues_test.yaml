# Unit tests of the alerts about queues, for `promtool test rules`. A sample is a minute.
# Each test ends by listing all that fired within the hour, so its other series stayed quiet throughout.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: ReconqNoWorkers
    interval: 1m
    input_series:
      # The series pass to the other broker while the alert waits, with a gap.
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="one", queue="sites"}', values: 0+60x7 stale}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="one", queue="sites"}', values: 0x7 stale}
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x9 540+60x51}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x9 0x51}
      # The same name in another install.
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="b", job="reconq", instance="one", queue="sites"}', values: 0x60}
      - {series: 'reconq_queue_workers{namespace="b", job="reconq", instance="one", queue="sites"}', values: 2x60}
      # Scaled to zero with nothing to do, and slow to scale from zero.
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="one", queue="idle"}', values: 0x60}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="one", queue="idle"}', values: 0x60}
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="one", queue="from-zero"}', values: 0+60x8 0x51}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="one", queue="from-zero"}', values: 0x8 1x51}
      # Paused for long, and given a worker soon after it resumes.
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="one", queue="paused"}', values: 0+60x42 0x17}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="one", queue="paused"}', values: 0x42 1x17}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x39 0x20}
      # Pending, which has its own alert.
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="one", queue="pending"}', values: 0+60x60}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="one", queue="pending"}', values: 0x60}
      - {series: 'reconq_queue_pending{namespace="a", job="reconq", instance="one", queue="pending"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqNoWorkers, eval_time: 10m, exp_alerts: []}
      - alertname: ReconqNoWorkers
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A queue has ready keys and no worker.
              description: "sites has no worker, and a key has been ready for 11m 0s."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqnoworkers
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqNoWorkers", namespace="a", job="reconq", queue="sites"}', value: 1}
          - {labels: '{alertname="ReconqQueuePending", namespace="a", job="reconq", queue="pending"}', value: 1}

  - name: ReconqBacklogAging
    interval: 1m
    input_series:
      # The series pass to the other broker, with a gap, and back, with an overlap.
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="one", queue="sites"}', values: 0+60x19 stale _x3 1440+60x36}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="one", queue="sites"}', values: 2x19 stale _x3 2x36}
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x21 1260+60x4 stale}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x21 2x4 stale}
      # The same name in another install: behind, but by little.
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="b", job="reconq", instance="one", queue="sites"}', values: 600x60}
      - {series: 'reconq_queue_workers{namespace="b", job="reconq", instance="one", queue="sites"}', values: 2x60}
      # Paused, also across a hand-over.
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="one", queue="paused"}', values: 0+60x60}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="one", queue="paused"}', values: 2x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x29 stale}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="two", queue="paused"}', values: _x31 1x29}
      # Pending, which has its own alert.
      - {series: 'reconq_queue_oldest_ready_age_seconds{namespace="a", job="reconq", instance="one", queue="pending"}', values: 0+60x60}
      - {series: 'reconq_queue_workers{namespace="a", job="reconq", instance="one", queue="pending"}', values: 2x60}
      - {series: 'reconq_queue_pending{namespace="a", job="reconq", instance="one", queue="pending"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqBacklogAging, eval_time: 25m, exp_alerts: []}
      - alertname: ReconqBacklogAging
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A queue's workers do not keep up.
              description: "A key of sites has been ready for 26m 0s."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqbacklogaging
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqBacklogAging", namespace="a", job="reconq", queue="sites"}', value: 1}
          - {labels: '{alertname="ReconqQueuePending", namespace="a", job="reconq", queue="pending"}', value: 1}

  - name: ReconqQueuePending
    interval: 1m
    input_series:
      # A broker is replaced while the alert waits. On a third the queue is active.
      - {series: 'reconq_queue_pending{namespace="a", job="reconq", instance="three", queue="sites"}', values: 0x60}
      - {series: 'reconq_queue_pending{namespace="a", job="reconq", instance="one", queue="sites"}', values: 1x9 stale}
      - {series: 'reconq_queue_pending{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x9 1x20 0x30}
      - {series: 'reconq_queue_pending{namespace="b", job="reconq", instance="one", queue="sites"}', values: 0x60}
      # Its CRD came a little after it.
      - {series: 'reconq_queue_pending{namespace="a", job="reconq", instance="one", queue="late"}', values: 1x9 0x50}
      - {series: 'reconq_queue_pending{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="two", queue="paused"}', values: 1x60}
      # Without Redis, nothing says whether it is paused.
      - {series: 'reconq_queue_pending{namespace="c", job="reconq", instance="one", queue="sites"}', values: 1x60}
      - {series: 'reconq_store_up{namespace="c", job="reconq", instance="one"}', values: 0x60}
    alert_rule_test:
      - {alertname: ReconqQueuePending, eval_time: 14m, exp_alerts: []}
      - alertname: ReconqQueuePending
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A queue cannot start.
              description: "sites is pending, and delivers nothing."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqqueuepending
      - {alertname: ReconqQueuePending, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, namespace, job, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqQueuePending", namespace="a", job="reconq", queue="sites"}', value: 1}
          - {labels: '{alertname="ReconqStoreDown", namespace="c", job="reconq"}', value: 1}
