apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: chaos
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
  leaseTTL: 4s
  retry: {initialDelay: 50ms, maxDelay: 500ms}
