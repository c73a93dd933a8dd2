# Prometheus alert rules for reconq. docs/operations.md says what to do about each.
#
# The labels namespace and job tell one install from another. No alert keeps a
# broker's own labels, so none starts over when a Pod is replaced.
#
# One broker at a time exports a queue's series. When another takes over, they can
# be missing, or there twice, for a scrape or two: the 2m ranges bridge the gap, and
# max drops the double.
groups:
  - name: reconq
    rules:
      # `up` does not say which jobs are reconq's, so this remembers who had brokers.
      - alert: ReconqNoBroker
        expr: |
          max by (namespace, job) (last_over_time(reconq_store_up[1d]))
          unless on (namespace, job) reconq_store_up
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No reconq broker answers Prometheus.
          description: "No broker of {{ $labels.job }} can be scraped."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqnobroker

      - alert: ReconqStoreDown
        expr: |
          max by (namespace, job) (reconq_store_up) == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: No reconq broker can reach Redis.
          description: "No broker of {{ $labels.job }} can reach Redis, or all of its shards."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqstoredown

      - alert: ReconqManifestInvalid
        expr: |
          min by (namespace, job) (reconq_manifests_valid) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A reconq manifest has a mistake.
          description: "A broker of {{ $labels.job }} has refused an edit to its manifests."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqmanifestinvalid

      # A queue that scales from zero has ten minutes to start its first worker.
      - alert: ReconqNoWorkers
        expr: |
          max by (namespace, job, queue) (last_over_time(reconq_queue_oldest_ready_age_seconds[2m])) > 300
          and max by (namespace, job, queue) (max_over_time(reconq_queue_workers[2m])) == 0
          unless on (namespace, job, queue) reconq_queue_paused == 1
          unless on (namespace, job, queue) reconq_queue_pending == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A queue has ready keys and no worker.
          description: "{{ $labels.queue }} has no worker, and a key has been ready for {{ $value | humanizeDuration }}."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqnoworkers

      # Workers that crash in a loop count as workers here, since they keep resetting ReconqNoWorkers.
      - alert: ReconqBacklogAging
        expr: |
          max by (namespace, job, queue) (last_over_time(reconq_queue_oldest_ready_age_seconds[2m])) > 900
          and on (namespace, job, queue) max_over_time(reconq_queue_workers[15m]) > 0
          unless on (namespace, job, queue) reconq_queue_paused == 1
          unless on (namespace, job, queue) reconq_queue_pending == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A queue's workers do not keep up.
          description: "A key of {{ $labels.queue }} has been ready for {{ $value | humanizeDuration }}."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqbacklogaging

      - alert: ReconqQueuePending
        expr: |
          max by (namespace, job, queue) (reconq_queue_pending) == 1
          unless on (namespace, job, queue) reconq_queue_paused == 1
          unless on (namespace, job) max by (namespace, job) (reconq_store_up) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A queue cannot start.
          description: "{{ $labels.queue }} is pending, and delivers nothing."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqqueuepending

      # One broker's watch is enough. The average sees through retries that succeed for a moment.
      - alert: ReconqWatchDown
        expr: |
          min by (namespace, job, queue, watch) (avg_over_time(reconq_watch_state{state="retrying"}[4m])) > 0.5
          unless on (namespace, job, queue) reconq_queue_paused == 1
          unless on (namespace, job) max by (namespace, job) (reconq_store_up) == 0
        for: 8m
        labels:
          severity: critical
        annotations:
          summary: A watch fails on every broker.
          description: "The watch {{ $labels.watch }} of {{ $labels.queue }} keeps failing, so changes start no runs."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqwatchdown

      # A watch that is down receives nothing, so its lag of 0 must not hide another broker's.
      - alert: ReconqWatchLagging
        expr: |
          min by (namespace, job, queue, watch) (
            reconq_watch_lag_seconds
            unless ignoring (state) (reconq_watch_state{state="retrying"} == 1 and ignoring (state) reconq_watch_lag_seconds == 0)
          ) > 60
          unless on (namespace, job, queue) reconq_queue_paused == 1
          unless on (namespace, job) max by (namespace, job) (reconq_store_up) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A watch's changes reach the queue late.
          description: "The watch {{ $labels.watch }} of {{ $labels.queue }} is {{ $value | humanizeDuration }} behind."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqwatchlagging

      # `for` outlasts the range, so one worker's crash passes in silence.
      - alert: ReconqLeasesExpiring
        expr: |
          sum by (namespace, job, queue) (increase(reconq_queue_lease_expiries_total[10m]))
          / sum by (namespace, job, queue) (increase(reconq_queue_leases_total[10m])) > 0.05
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A queue's workers keep losing their leases.
          description: "{{ $value | humanizePercentage }} of the leases of {{ $labels.queue }} expire."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqleasesexpiring

      # One broken key in an idle queue fails too seldom, once it has backed off, to pass the floor.
      - alert: ReconqRunsFailing
        expr: |
          sum by (namespace, job, queue) (increase(reconq_queue_outcomes_total{outcome="nack"}[10m]))
          / sum by (namespace, job, queue) (increase(reconq_queue_outcomes_total{outcome=~"ack|nack"}[10m])) > 0.5
          and sum by (namespace, job, queue) (increase(reconq_queue_outcomes_total{outcome="nack"}[10m])) > 10
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Most of a queue's runs fail.
          description: "{{ $value | humanizePercentage }} of the runs of {{ $labels.queue }} fail."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqrunsfailing

      - alert: ReconqKeysParked
        expr: |
          max by (namespace, job, queue) (last_over_time(reconq_queue_keys{state="parked"}[2m])) > 0
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A queue has keys that are no longer retried.
          description: "Parked keys in {{ $labels.queue }}: {{ $value }}."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqkeysparked

      # `for` lets a short fight pass, as between two releases of a controller during a rollout.
      - alert: ReconqKeysLooping
        expr: |
          max by (namespace, job, queue) (last_over_time(reconq_queue_looping_keys[2m])) > 0
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A queue has keys that run in a loop.
          description: "Looping keys in {{ $labels.queue }}: {{ $value }}."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqkeyslooping

      # A queue that scales from zero has ten minutes to start its first mapper. A broker can
      # hold a change that no other knows of, so one that lags is enough.
      - alert: ReconqMappingLagging
        expr: |
          max by (namespace, job, queue, watch) (
            reconq_mapping_lag_seconds unless ignoring (queue, watch) reconq_store_up == 0
          ) > 300
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A declared watch's changes wait to be mapped.
          description: "A change of {{ $labels.watch }} in {{ $labels.queue }} has waited {{ $value | humanizeDuration }} for a worker to map it."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqmappinglagging

      # The range bridges the restarts of a worker that gives up waiting for its watch.
      - alert: ReconqWatchRefused
        expr: |
          max by (namespace, job, queue) (max_over_time(reconq_mapping_refused[6m])) == 1
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A declared watch is refused.
          description: "Workers of {{ $labels.queue }} take no keys, because a watch that they declared is refused."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqwatchrefused

      - alert: ReconqChangesSetAside
        expr: |
          max by (namespace, job, queue, watch) (reconq_mapping_set_aside_changes) > 0
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A worker's event handler keeps failing.
          description: "Changes of {{ $labels.watch }} in {{ $labels.queue }} that cannot be mapped: {{ $value }}."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqchangessetaside

      # `for` outlasts the range, so a broker's start passes in silence. The floor is one read a second.
      - alert: ReconqReadsFallingBack
        expr: |
          sum by (namespace, job, queue) (rate(reconq_object_reads_total{outcome!="answered"}[10m]))
          / sum by (namespace, job, queue) (rate(reconq_object_reads_total[10m])) > 0.1
          and sum by (namespace, job, queue) (rate(reconq_object_reads_total{outcome!="answered"}[10m])) > 1
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A queue's reads go to the API server.
          description: "The brokers cannot answer {{ $value | humanizePercentage }} of the reads of {{ $labels.queue }}."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqreadsfallingback

      # This is the controllers' own metric, so the labels are theirs. It includes the reads that reach no broker.
      - alert: ReconqWorkersReadLive
        expr: |
          sum by (namespace, job, resource) (rate(reconq_controller_live_reads_total[10m])) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A controller keeps reading from the API server.
          description: "{{ $labels.job }} reads {{ $labels.resource }} from the API server {{ $value | humanize }} times a second."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqworkersreadlive

      - alert: ReconqBreakerOpen
        expr: |
          max by (namespace, job, queue) (last_over_time(reconq_queue_groups{state="broken"}[2m])) > 0
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A group's runs keep failing.
          description: "Groups of {{ $labels.queue }} with an open breaker: {{ $value }}."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqbreakeropen

      # A held group's keys do not count toward the oldest ready key, so ReconqBacklogAging misses them.
      - alert: ReconqGroupHeld
        expr: |
          max by (namespace, job, queue) (last_over_time(reconq_queue_groups{state="held"}[2m])) > 0
          and max by (namespace, job, queue) (last_over_time(reconq_queue_group_backlog_keys[2m])) > 0
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 45m
        labels:
          severity: warning
        annotations:
          summary: Keys wait for a group that is on hold.
          description: "Groups of {{ $labels.queue }} on hold: {{ $value }}."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqgroupheld

      - alert: ReconqGroupsUnknown
        expr: |
          max by (namespace, job, queue) (reconq_queue_groups_unknown) == 1
          unless on (namespace, job, queue) reconq_queue_pending == 1
          unless on (namespace, job, queue) reconq_queue_paused == 1
          unless on (namespace, job) max by (namespace, job) (reconq_store_up) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A broker cannot find the groups of some keys.
          description: "Keys of {{ $labels.queue }} may run outside their groups' limits."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqgroupsunknown

      # A pause does not silence this, because what took one queue's data can take another's.
      - alert: ReconqDataLost
        expr: |
          max by (namespace, job, queue) (last_over_time(reconq_queue_recent_loss[2m])) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Redis has lost a part of a queue.
          description: "Redis lost a part of {{ $labels.queue }} within the last hour."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqdatalost

      - alert: ReconqReindexStuck
        expr: |
          max by (namespace, job, queue) (last_over_time(reconq_queue_reindexing[2m])) == 1
          unless on (namespace, job, queue) reconq_queue_paused == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A queue's reindex does not end.
          description: "The brokers keep going through the keys of {{ $labels.queue }}."
          runbook_url: https://github.com/reconq/reconq/blob/main/docs/operations.md#reconqreindexstuck
