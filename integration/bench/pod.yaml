# A running web server with a sidecar. pods.go adds its name, owner, node and addresses.
metadata:
  labels:
    app.kubernetes.io/name: shop
    app.kubernetes.io/version: 2.14.1
    pod-template-hash: 7d9c6b5f48
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "9090"
    kubectl.kubernetes.io/restartedAt: "2026-01-05T09:30:00Z"
spec:
  serviceAccountName: shop
  securityContext: {runAsNonRoot: true, fsGroup: 2000}
  containers:
    - name: server
      image: registry.example.com/shop/server:2.14.1
      args: [--config=/etc/shop/config.yaml, --listen=:8080]
      ports:
        - {name: http, containerPort: 8080}
        - {name: metrics, containerPort: 9090}
      env:
        - {name: LOG_LEVEL, value: info}
        - {name: DATABASE_HOST, value: postgres.shop.svc.cluster.local}
        - {name: DATABASE_PASSWORD, valueFrom: {secretKeyRef: {name: database, key: password}}}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      resources:
        requests: {cpu: 250m, memory: 256Mi}
        limits: {memory: 512Mi}
      readinessProbe: {httpGet: {path: /readyz, port: http}}
      livenessProbe: {httpGet: {path: /healthz, port: http}}
      volumeMounts:
        - {name: config, mountPath: /etc/shop, readOnly: true}
        - {name: logs, mountPath: /var/log/shop}
        - &token {name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
    - name: log-shipper
      image: registry.example.com/platform/log-shipper:1.8.0
      env:
        - {name: COLLECTOR, value: "collector.logging.svc.cluster.local:4317"}
        - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {memory: 128Mi}
      volumeMounts:
        - {name: logs, mountPath: /var/log/shop, readOnly: true}
        - *token
  volumes:
    - {name: config, configMap: {name: shop}}
    - {name: logs, emptyDir: {}}
    - name: kube-api-access
      projected:
        sources:
          - serviceAccountToken: {path: token, expirationSeconds: 3607}
          - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
          - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
status:
  phase: Running
  qosClass: Burstable
  hostIP: 10.1.0.17
  startTime: &started "2026-01-05T09:30:02Z"
  conditions:
    - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: *started}
    - {type: Initialized, status: "True", lastTransitionTime: *started}
    - {type: Ready, status: "True", lastTransitionTime: *started}
    - {type: ContainersReady, status: "True", lastTransitionTime: *started}
    - {type: PodScheduled, status: "True", lastTransitionTime: *started}
  containerStatuses:
    - name: log-shipper
      image: registry.example.com/platform/log-shipper:1.8.0
      imageID: registry.example.com/platform/log-shipper@sha256:5b1f0c7e9a3d48e2b6c4f1a07d92e835c0b7a6f4d3e21908fa7c5b4e3d2a1f60
      ready: true
      started: true
      state: {running: {startedAt: *started}}
    - name: server
      image: registry.example.com/shop/server:2.14.1
      imageID: registry.example.com/shop/server@sha256:c83e5a21f7b94d06e1a2c3b5d7f90846a5b4c3d2e1f0978665a4b3c2d1e0f9a7
      ready: true
      started: true
      state: {running: {startedAt: *started}}
