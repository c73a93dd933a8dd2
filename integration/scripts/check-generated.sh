#!/usr/bin/env bash
# Fails when the Go under proto/ differs from what the proto files generate.
set -euo pipefail
cd "$(dirname "$0")/../.."

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

cp -R proto "$fresh/"
find "$fresh" -name '*.pb.go' -delete
.tools/bin/buf generate --output "$fresh"

if ! diff -rq proto "$fresh/proto" >&2; then
  echo "The generated code is stale: run 'make generate', and delete any file that it no longer writes." >&2
  exit 1
fi
