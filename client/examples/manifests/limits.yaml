# Each run of this controller takes minutes and spends a cloud provider's quota,
# which all teams share. The limits hold over all brokers and workers together.
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: databases
spec:
  for:
    apiVersion: example.com/v1
    kind: Database
    triggers:
      # What a user asks for runs first, and forgives earlier failures.
      - events: [Create, Update, Delete]
        changed: [metadata.generation, metadata.deletionTimestamp]
        backoff: Reset
      # Other changes are gathered, yield to those, and leave a backoff alone.
      - throttle: 10s
        priority: -10
        backoff: Wait

  # No run can succeed without credentials, so keys are kept until the proxy is up.
  requires:
    - apiVersion: apps/v1
      kind: Deployment
      namespace: platform
      name: credentials-proxy
      when: object.?status.availableReplicas.orValue(0) > 0

  # The cloud sends no events, so look for drift. Jitter spreads out the keys that
  # workers ask to see again.
  resyncPeriod: 10h
  requeueJitterPercent: 10

  # Stay within the quota: 20 starts a second, 50 runs at once, and 5s between the
  # starts for one database. Namespaces take turns, so none can starve another.
  rateLimit: {limit: 20, burst: 40}
  maxInFlight: 50
  minInterval: 5s
  fairness: Namespace

  # A key goes to another worker 30s after its own falls silent, or once a run
  # has lasted 20m.
  leaseTTL: 30s
  runTimeout: 20m

  # Retries get a small share, so that broken databases do not crowd out sound ones.
  retry:
    initialDelay: 1s
    maxDelay: 1h
    rateLimit: {limit: 100, period: 1m, burst: 10}
    maxInFlight: 10
