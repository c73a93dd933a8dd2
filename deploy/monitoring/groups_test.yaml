# Unit tests of the alerts about groups, for `promtool test rules`. A sample is a minute.
# Each test ends by listing all that fired within the hour, so its other series stayed quiet throughout.
rule_files: [../chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: ReconqBreakerOpen
    interval: 1m
    input_series:
      # The series pass to the other broker while the alert waits, with a gap.
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="one", queue="sites", state="broken"}', values: 2x7 stale}
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="two", queue="sites", state="broken"}', values: _x9 2x20 0x30}
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="one", queue="brief", state="broken"}', values: 1x5 0x54}
      # A group at its limit is no fault.
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="one", queue="busy", state="limited"}', values: 3x60}
      - {series: 'reconq_queue_group_backlog_keys{namespace="a", job="reconq", instance="one", queue="busy"}', values: 900x60}
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="one", queue="paused", state="broken"}', values: 1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqBreakerOpen, eval_time: 14m, exp_alerts: []}
      - alertname: ReconqBreakerOpen
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A group's runs keep failing.
              description: "Groups of sites with an open breaker: 2."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqbreakeropen
      - {alertname: ReconqBreakerOpen, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqBreakerOpen", queue="sites"}', value: 1}

  - name: ReconqGroupHeld
    interval: 1m
    input_series:
      # The series pass to the other broker while the alert waits, with a gap.
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="one", queue="sites", state="held"}', values: 1x7 stale}
      - {series: 'reconq_queue_group_backlog_keys{namespace="a", job="reconq", instance="one", queue="sites"}', values: 40x7 stale}
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="two", queue="sites", state="held"}', values: _x9 1x40 0x10}
      - {series: 'reconq_queue_group_backlog_keys{namespace="a", job="reconq", instance="two", queue="sites"}', values: _x9 40x51}
      # No key waits for it.
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="one", queue="empty", state="held"}', values: 1x60}
      - {series: 'reconq_queue_group_backlog_keys{namespace="a", job="reconq", instance="one", queue="empty"}', values: 0x60}
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="one", queue="brief", state="held"}', values: 1x20 0x39}
      - {series: 'reconq_queue_group_backlog_keys{namespace="a", job="reconq", instance="one", queue="brief"}', values: 40x60}
      - {series: 'reconq_queue_groups{namespace="a", job="reconq", instance="one", queue="paused", state="held"}', values: 1x60}
      - {series: 'reconq_queue_group_backlog_keys{namespace="a", job="reconq", instance="one", queue="paused"}', values: 40x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqGroupHeld, eval_time: 44m, exp_alerts: []}
      - alertname: ReconqGroupHeld
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: Keys wait for a group that is on hold.
              description: "Groups of sites on hold: 1."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqgroupheld
      - {alertname: ReconqGroupHeld, eval_time: 50m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqGroupHeld", queue="sites"}', value: 1}

  - name: ReconqGroupsUnknown
    interval: 1m
    input_series:
      # One broker is enough, since any can store an event.
      - {series: 'reconq_queue_groups_unknown{namespace="a", job="reconq", instance="one", queue="sites"}', values: 1x29 0x30}
      - {series: 'reconq_queue_groups_unknown{namespace="a", job="reconq", instance="two", queue="sites"}', values: 0x60}
      - {series: 'reconq_queue_groups_unknown{namespace="a", job="reconq", instance="one", queue="brief"}', values: 1x5 0x54}
      # Pending, which has its own alert.
      - {series: 'reconq_queue_groups_unknown{namespace="a", job="reconq", instance="one", queue="pending"}', values: 1x60}
      - {series: 'reconq_queue_pending{namespace="a", job="reconq", instance="one", queue="pending"}', values: 1x60}
      - {series: 'reconq_queue_groups_unknown{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
      - {series: 'reconq_queue_paused{namespace="a", job="reconq", instance="one", queue="paused"}', values: 1x60}
    alert_rule_test:
      - {alertname: ReconqGroupsUnknown, eval_time: 14m, exp_alerts: []}
      - alertname: ReconqGroupsUnknown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, job: reconq, queue: sites}
            exp_annotations:
              summary: A broker cannot find the groups of some keys.
              description: "Keys of sites may run outside their groups' limits."
              runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqgroupsunknown
      - {alertname: ReconqGroupsUnknown, eval_time: 30m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, queue) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="ReconqGroupsUnknown", queue="sites"}', value: 1}
          - {labels: '{alertname="ReconqQueuePending", queue="pending"}', value: 1}
