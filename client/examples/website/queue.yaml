apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: websites
spec:
  for:
    apiVersion: example.com/v1
    kind: Website
    # The first trigger that matches wins. None matches a write to the status,
    # so a worker that reports an error does not cut its own backoff short.
    triggers:
      # A new site runs at once, and so does an edit of a failing one.
      - events: [Create]
        backoff: Reset
      - changed: [spec]
        when: oldObject.?status.?error.hasValue()
        backoff: Reset
      # Other edits are merged until they pause.
      - changed: [spec]
        debounce: {quiet: 1s, max: 10s}
  retry: {initialDelay: 1s, maxDelay: 5m}
