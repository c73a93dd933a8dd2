# The brokers' egress is open: a policy cannot name the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "reconq.metadata" (list . "" .Release.Namespace) }}
spec:
  podSelector:
    matchLabels:
      {{- include "reconq.brokerLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port, $peers := dict "grpc" .Values.networkPolicy.grpcFrom "http" .Values.networkPolicy.httpFrom }}
    {{- /* A rule without peers would admit everybody. */}}
    {{- if $peers }}
    - ports: [{port: {{ $port }}}]
      from:
        {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
{{- if not .Values.redis.url }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "reconq.metadata" (list . "-valkey" .Release.Namespace) }}
spec:
  podSelector:
    matchLabels:
      {{- include "reconq.valkeyLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: redis}]
      from:
        - podSelector:
            matchLabels:
              {{- include "reconq.brokerLabels" . | nindent 14 }}
{{- end }}
