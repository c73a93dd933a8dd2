# Unit tests of the alerts about declared watches and reads, for `promtool test rules`. A sample is a minute.
# Each test ends by listing all that fired within the hour, so its other series stayed quiet throughout.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: ReconqMappingLagging
    interval: 1m
    input_series:
      # Only one broker holds the change.
      - {series: 'reconq_mapping_lag_seconds{namespace="a", job="reconq", instance="one", queue="sites", watch="pods"}', values: 0+60x29 0x30}
      - {series: 'reconq_mapping_lag_seconds{namespace="a", job="reconq", instance="two", queue="sites", watch="pods"}', values: 0x60}
      - {series: 'reconq_store_up{namespace="a", job="reconq", instance="one"}', values: 1x60}
      # It scales from zero twice, and its worker takes nine minutes to start.
      - {series: 'reconq_mapping_lag_seconds{namespace="a", job="reconq", instance="one", queue="sleepy", watch="pods"}', values: 0+60x9 0x10 0+60x9 0x29}
      # One broker is cut off from Redis, and cannot see that the change was stored.
      - {series: 'reconq_mapping_lag_seconds{namespace="a", job="reconq", instance="three", queue="cut", watch="pods"}', values: 0+60x60}
      - {series: 'reconq_store_up{namespace="a", job="reconq", instance="three"}', values: 0x60}
      - {series: 'reconq_mapping_lag_seconds{namespace="a", job="reconq", instance="one", queue="paused", watch="pods"}', values: 0+60x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqMappingLagging, eval_time: 10m, exp_alerts: []}
      - alertname: ReconqMappingLagging
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: a, job: reconq, queue: sites, watch: pods}
            exp_annotations:
              summary: A declared watch's changes wait to be mapped.
              description: "A change of pods in sites has waited 11m 0s for a worker to map it."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqmappinglagging
      - {alertname: ReconqMappingLagging, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqMappingLagging", queue="sites"}', value: 1}

  - name: ReconqWatchRefused
    interval: 1m
    input_series:
      # The worker gives up, and is started again five minutes later.
      - {series: 'reconq_mapping_refused{namespace="a", job="reconq", instance="one", queue="sites"}', values: 1x2 0x4 1x2 0x4 1x2 0x41}
      # A CRD comes a little after its controller.
      - {series: 'reconq_mapping_refused{namespace="a", job="reconq", instance="one", queue="brief"}', values: 1x5 0x54}
      - {series: 'reconq_mapping_refused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqWatchRefused, eval_time: 14m, exp_alerts: []}
      - alertname: ReconqWatchRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A declared watch is refused.
              description: "Workers of sites take no keys, because a watch that they declared is refused."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqwatchrefused
      - {alertname: ReconqWatchRefused, eval_time: 25m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqWatchRefused", queue="sites"}', value: 1}

  - name: ReconqChangesSetAside
    interval: 1m
    input_series:
      # Each broker exports the sum over all.
      - {series: 'reconq_mapping_set_aside_changes{namespace="a", job="reconq", instance="one", queue="sites", watch="pods"}', values: 2x29 0x30}
      - {series: 'reconq_mapping_set_aside_changes{namespace="a", job="reconq", instance="two", queue="sites", watch="pods"}', values: 2x29 0x30}
      - {series: 'reconq_mapping_set_aside_changes{namespace="a", job="reconq", instance="one", queue="brief", watch="pods"}', values: 1x5 0x54}
      - {series: 'reconq_mapping_set_aside_changes{namespace="a", job="reconq", instance="one", queue="paused", watch="pods"}', values: 1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqChangesSetAside, eval_time: 14m, exp_alerts: []}
      - alertname: ReconqChangesSetAside
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites, watch: pods}
            exp_annotations:
              summary: A worker's event handler keeps failing.
              description: "Changes of pods in sites that cannot be mapped: 2."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqchangessetaside
      - {alertname: ReconqChangesSetAside, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqChangesSetAside", queue="sites"}', value: 1}

  - name: ReconqReadsFallingBack
    interval: 1m
    input_series:
      - {series: 'reconq_object_reads_total{namespace="a", job="reconq", instance="one", queue="sites", outcome="answered"}', values: 0+3000x60}
      - {series: 'reconq_object_reads_total{namespace="a", job="reconq", instance="one", queue="sites", outcome="Behind"}', values: 0+1000x29 29000x30}
      # A small share of many reads.
      - {series: 'reconq_object_reads_total{namespace="a", job="reconq", instance="one", queue="busy", outcome="answered"}', values: 0+60000x60}
      - {series: 'reconq_object_reads_total{namespace="a", job="reconq", instance="one", queue="busy", outcome="Behind"}', values: 0+600x60}
      # All of very few.
      - {series: 'reconq_object_reads_total{namespace="a", job="reconq", instance="one", queue="idle", outcome="Behind"}', values: 0+30x60}
      # A broker starts.
      - {series: 'reconq_object_reads_total{namespace="a", job="reconq", instance="one", queue="brief", outcome="answered"}', values: 0+600x60}
      - {series: 'reconq_object_reads_total{namespace="a", job="reconq", instance="one", queue="brief", outcome="Behind"}', values: 0x9 90000x50}
      - {series: 'reconq_object_reads_total{namespace="a", job="reconq", instance="one", queue="paused", outcome="Behind"}', values: 0+1000x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqReadsFallingBack, eval_time: 15m, exp_alerts: []}
      - alertname: ReconqReadsFallingBack
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A queue's reads go to the API server.
              description: "The brokers cannot answer 25% of the reads of sites."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqreadsfallingback
      - {alertname: ReconqReadsFallingBack, eval_time: 45m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqReadsFallingBack", queue="sites"}', value: 1}

  - name: ReconqWorkersReadLive
    interval: 1m
    input_series:
      # Neither replica would be enough alone.
      - {series: 'reconq_controller_live_reads_total{namespace="a", job="website", instance="one", resource="pods"}', values: 0+240x29 6960x30}
      - {series: 'reconq_controller_live_reads_total{namespace="a", job="website", instance="two", resource="pods"}', values: 0+240x29 6960x30}
      # A few, as after expired leases.
      - {series: 'reconq_controller_live_reads_total{namespace="a", job="website", instance="one", resource="secrets"}', values: 0+60x60}
      # The brokers are away for a minute.
      - {series: 'reconq_controller_live_reads_total{namespace="a", job="website", instance="one", resource="services"}', values: 0x9 90000x50}
    alert_rule_test:
      - {alertname: ReconqWorkersReadLive, eval_time: 21m, exp_alerts: []}
      - alertname: ReconqWorkersReadLive
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: website, resource: pods}
            exp_annotations:
              summary: A controller keeps reading from the API server.
              description: "website reads pods from the API server 8 times a second."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqworkersreadlive
      - {alertname: ReconqWorkersReadLive, eval_time: 45m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, resource) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqWorkersReadLive", resource="pods"}', value: 1}
