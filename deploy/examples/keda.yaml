# Scales worker.yaml with the ready and running keys of its queue, down to zero.
# The Secret must be in KEDA's own namespace: give the chart --set 'keda.namespaces={keda}'.
apiVersion: keda.sh/v1alpha1
kind: ClusterTriggerAuthentication
metadata:
  name: reconq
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
      authenticationRef: {kind: ClusterTriggerAuthentication, name: reconq}
      metadata:
        scalerAddress: reconq.reconq.svc:7420
        queue: websites
        # The worker's concurrency.
        keysPerReplica: "10"
