#!/usr/bin/env bash
# Fails when the generated Go differs from what the proto files give.
set -euo pipefail
cd "$(dirname "$0")/../.."

folders=(proto server/internal/keda broker/internal/serving/reconqreport broker/internal/history/reconqhistory)
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

tar -c --exclude '*.pb.go' "${folders[@]}" | tar -x -C "$fresh"
.tools/bin/buf generate --output "$fresh"

for folder in "${folders[@]}"; do
  if ! diff -rq "$folder" "$fresh/$folder" >&2; then
    echo "The generated code is stale: run 'make generate', and delete any file that it no longer writes." >&2
    exit 1
  fi
done
