# The smallest useful queue. It watches nothing, so it runs without a cluster:
# keys come from Enqueue, and one that fails eight times in a row is parked.
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: jobs
spec:
  retry:
    initialDelay: 200ms
    maxDelay: 30s
    maxAttempts: 8
---
# A typical controller: one kind, what it owns, and what it refers to.
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: deployments
spec:
  for: {apiVersion: apps/v1, kind: Deployment}
  watches:
    # A Pod belongs to a ReplicaSet, which belongs to the Deployment. Pods change
    # often during a rollout, so all that happens within 2s gives one run.
    - apiVersion: v1
      kind: Pod
      map:
        owner: {}
        via:
          - {apiVersion: apps/v1, kind: ReplicaSet}
      triggers:
        - throttle: 2s

    # Every Deployment that mounts the ConfigMap. An edit of its content waits for
    # the edits to pause, and one of its metadata alone is dropped.
    - apiVersion: v1
      kind: ConfigMap
      map:
        referencedBy:
          path: spec.template.spec.volumes[*].configMap.name
      triggers:
        - events: [Create, Delete]
        - changed: [data, binaryData]
          debounce: {quiet: 500ms, max: 5s}
