# Scales worker.yaml with the ready and running keys of its queue, down to zero.
# The chart puts the Secret into each namespace of its value keda.namespaces.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: reconq
  namespace: sites
spec:
  secretTargetRef:
    - {parameter: caCert, name: reconq-keda, key: ca.crt}
    - {parameter: tlsClientCert, name: reconq-keda, key: tls.crt}
    - {parameter: tlsClientKey, name: reconq-keda, key: tls.key}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: website-worker
  namespace: sites
spec:
  scaleTargetRef: {name: website-worker}
  minReplicaCount: 0
  maxReplicaCount: 20
  triggers:
    - type: external-push
      authenticationRef: {name: reconq}
      metadata:
        scalerAddress: reconq.reconq.svc:7420
        queue: websites
        # The worker's concurrency.
        keysPerReplica: "10"
