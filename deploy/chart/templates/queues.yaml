apiVersion: v1
kind: ConfigMap
{{ include "reconq.metadata" (list . "-queues" .Release.Namespace) }}
data:
  queues.yaml: |
    # From the chart's value `queues`.
    {{- range $name, $spec := .Values.queues }}
    ---
    {{- dict "apiVersion" "reconq.dev/v1" "kind" "ReconcileQueue" "metadata" (dict "name" $name) "spec" $spec | toYaml | nindent 4 }}
    {{- end }}
