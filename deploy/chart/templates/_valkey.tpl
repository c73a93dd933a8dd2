{{/* The files that start the bundled Valkey. */}}
{{- define "reconq.valkeyFiles" -}}
valkey.conf: |
  bind * -::*
  port 6379
  dir /data
  appendonly yes
  appendfsync everysec
  save ""
  maxmemory {{ .Values.valkey.maxmemory }}
  maxmemory-policy noeviction
start.sh: |
  # Valkey reads no password file. A hash on standard input needs no quoting,
  # and shows in no process list.
  set -eu
  password=$(cat /etc/valkey/secret/password)
  : "${password:?is empty}"
  hash=$(printf %s "$password" | sha256sum)
  exec valkey-server /etc/valkey/config/valkey.conf - <<END
  user default on #${hash%% *} ~* &* +@all
  END
{{- end }}
