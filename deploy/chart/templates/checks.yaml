{{- /* Mistakes that span several values, or whose message must not repeat the value. */ -}}
{{- with .Values.redis }}
  {{- if regexMatch "://[^@]*:.*@|password=" .url }}
    {{- fail "redis.url holds a password, which anyone who can read the Deployment would see: put it in redis.existingSecret" }}
  {{- end }}
  {{- $others := omit .secretKeys "password" | values | compact }}
  {{- if and (not .url) (or $others (not .secretKeys.password)) }}
    {{- fail "the bundled Valkey takes redis.secretKeys.password and no other key: set redis.url for an outside Redis" }}
  {{- end }}
  {{- if and $others (not .existingSecret) }}
    {{- fail "redis.secretKeys names keys of redis.existingSecret, which is not set" }}
  {{- end }}
{{- end }}
{{- with .Values.tls }}
  {{- if and .existingSecret (not .ca) }}
    {{- fail "tls.existingSecret and tls.ca go together: give the certificate's CA with --set-file tls.ca=FILE" }}
  {{- end }}
  {{- if and .ca (or (contains "PRIVATE KEY" .ca) (not (contains "-----BEGIN CERTIFICATE-----" .ca))) }}
    {{- fail "tls.ca is published, and must hold PEM certificates and no key" }}
  {{- end }}
{{- end }}
