apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: sites
spec:
  for:
    apiVersion: apps/v1
    knid: Deployment
    triggers:
      - events: [create]
        throttle: 5
        delay: 1s
  maxInFlight: 1
  maxInFlight: 2
---
spec:
  retry:
    maxDelay: 1s
   maxAttempts: 3
---
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: sites
spec:
  watches:
    - apiVersion: v1
      kind: Pod
