# A worker for the queue "websites", of a release "reconq" in the namespace "reconq".
# values.yaml gives its account that queue, and puts the CA into its namespace.
# What the worker does in the cluster needs rights of its own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: website-worker
  namespace: sites
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: website-worker
  namespace: sites
spec:
  # No replicas: keda.yaml sets them.
  selector:
    matchLabels: {app: website-worker}
  template:
    metadata:
      labels: {app: website-worker}
    spec:
      serviceAccountName: website-worker
      containers:
        - name: worker
          # Your own image, with your program and the reconq command.
          image: registry.example.com/website-worker:1
          command: [reconq, work, websites, --concurrency=10, --, /app/reconcile]
          # A Go worker gives these to client.New, client.WithTLS and client.WithTokenFile.
          env:
            - {name: RECONQ_SERVER, value: "reconq.reconq.svc:7420"}
            - {name: RECONQ_TLS_CA, value: /var/run/reconq/ca.crt}
            - {name: RECONQ_TOKEN_FILE, value: /var/run/reconq/token}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: reconq, mountPath: /var/run/reconq, readOnly: true}
      volumes:
        - name: reconq
          projected:
            sources:
              # The API server refuses this token, so a broker cannot act as the worker.
              - serviceAccountToken: {audience: reconq, expirationSeconds: 3600, path: token}
              - configMap: {name: reconq-ca}
