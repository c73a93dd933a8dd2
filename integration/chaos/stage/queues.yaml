apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: rules
spec:
  for:
    apiVersion: test.reconq.dev/v1
    kind: Widget
    namespaces: [default]
  watches:
    - apiVersion: v1
      kind: ConfigMap
      namespaces: [default]
      map:
        referencedBy: {path: spec.config}
  groups:
    path: spec.account
    maxInFlight: 3
    rateLimit: {limit: 10, burst: 3}
  leaseTTL: 4s
  retry: {initialDelay: 50ms, maxDelay: 500ms}
---
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: stateless
spec:
  shareObjects: true
  leaseTTL: 4s
  retry: {initialDelay: 50ms, maxDelay: 500ms}
