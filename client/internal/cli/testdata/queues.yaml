apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: jobs
spec:
  leaseTTL: 2m
  retry: {initialDelay: 1h, maxDelay: 1h}
---
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: short
spec:
  leaseTTL: 4s
  retry: {initialDelay: 1h, maxDelay: 1h}
