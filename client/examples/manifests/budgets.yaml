# The event handlers of a disruption budget controller, for OpenKruise's
# PodUnavailableBudget. A budget covers the workload that spec.targetRef names or,
# without one, the Pods that spec.selector matches.
#
# The queue starts by itself once the cluster serves the budget's kind.
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata:
  name: budgets
spec:
  for: {apiVersion: policy.kruise.io/v1alpha1, kind: PodUnavailableBudget}
  watches:
    # A covered Pod names its budget in an annotation. Only three moments in its
    # life affect the budget; every other event is dropped.
    - apiVersion: v1
      kind: Pod
      map:
        annotation: kruise.io/related-pub
      triggers:
        # It appears.
        - events: [Create]
        # It starts to terminate. The delay gives its replacement time to appear.
        - events: [Update]
          when: has(object.metadata.deletionTimestamp) && !has(oldObject.metadata.deletionTimestamp)
          delay: 5s
        # It turns ready or unready, unless it was terminating already.
        - events: [Update]
          when: >-
            !has(oldObject.metadata.deletionTimestamp) &&
            object.?status.conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True') !=
            oldObject.?status.conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')

    # A new Pod that has no annotation yet is traced through its owners, or
    # matched by its labels.
    - name: unannotated-pod
      apiVersion: v1
      kind: Pod
      map:
        referencedBy: {path: spec.targetRef}
        selectedBy: {path: spec.selector}
        via:
          - {apiVersion: apps/v1, kind: ReplicaSet}
          - {apiVersion: apps/v1, kind: Deployment}
          - {apiVersion: apps/v1, kind: StatefulSet}
          - {apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet}
      triggers:
        - events: [Create]
          when: "!('kruise.io/related-pub' in object.metadata.?annotations.orValue({}))"

    # A workload sets how many Pods a budget expects. Selectors are tested on the
    # labels that its Pods will have, not on its own.
    - apiVersion: apps/v1
      kind: Deployment
      map: &budgets-of-workload
        referencedBy: {path: spec.targetRef}
        selectedBy:
          path: spec.selector
          labelsPath: spec.template.metadata.labels
    - apiVersion: apps/v1
      kind: StatefulSet
      map: *budgets-of-workload
    # Not every cluster has CloneSets, so the queue does not wait for them.
    - apiVersion: apps.kruise.io/v1alpha1
      kind: CloneSet
      optional: true
      map: *budgets-of-workload
