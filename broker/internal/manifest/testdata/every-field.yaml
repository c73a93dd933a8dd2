# Sets every field of a spec at least once.
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: sites.example.com
  labels: {team: web}
spec:
  for:
    apiVersion: example.com/v1
    kind: Site
    namespaces: [shop, blog]
    labelSelector:
      matchLabels: {example.com/tier: front}
      matchExpressions:
        - {key: stage, operator: NotIn, values: [draft]}
    fieldSelector: metadata.name!=default
    triggers:
      - events: [Create, Update]
        changed: [spec, "metadata.labels['example.com/tier']"]
        when: oldObject == null || !has(object.metadata.deletionTimestamp)
        backoff: Reset
        priority: 20
        interrupt: true
      - debounce: {quiet: 1s, max: 1m}
  watches:
    - apiVersion: v1
      kind: Pod
      map:
        owner: {}
        via: [{apiVersion: apps/v1, kind: ReplicaSet}]
      triggers: [{throttle: 3s}]
    - name: routes
      apiVersion: gateway.networking.k8s.io/v1
      kind: HTTPRoute
      optional: true
      map:
        referencedBy: {path: "spec.routes[*]"}
        selectedBy: {path: spec.routeSelector, labelsPath: spec.labels, emptyMatches: All}
      triggers: [{delay: 10s}]
    - {apiVersion: v1, kind: Secret, map: {referencedBy: {keys: "[{'name': object.spec.tls}]"}}}
    - {apiVersion: v1, kind: Service, map: {annotation: example.com/site}}
    - {apiVersion: v1, kind: ConfigMap, map: {label: site}}
    - {apiVersion: v1, kind: Node, map: {all: Cluster}}
    - {apiVersion: v1, kind: Namespace, map: {keys: "[object.metadata.name + '/home']"}}
  requires:
    - {apiVersion: v1, kind: ConfigMap, namespace: edge, name: settings, when: has(object.data)}
  resyncPeriod: 6h
  requeueJitterPercent: 15
  minInterval: 2s
  rateLimit: {limit: 30, period: 2s, burst: 7}
  maxInFlight: 12
  groups:
    path: spec.account.name
    of: {apiVersion: example.com/v1, kind: Site}
    maxInFlight: 4
    rateLimit: {limit: 10, period: 1m, burst: 2}
    breaker: {failures: 20, cooldown: 40s}
  fairness: Group
  leaseTTL: 45s
  runTimeout: 5m
  parkedTTL: 24h
  maxKeys: 9000
  history: {maxSize: 16Mi, runsPerKey: 20}
  retry:
    initialDelay: 250ms
    maxDelay: 10m
    jitterPercent: 0
    maxAttempts: 6
    giveUpAfter: 15m
    rateLimit: {limit: 50}
    maxInFlight: 3
