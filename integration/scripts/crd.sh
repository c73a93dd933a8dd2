#!/usr/bin/env bash
# Generates the ReconcileQueue CRD from the Go types of the manifest. With --check
# it changes nothing, and fails when the chart's copy is stale.
#
# Usage: crd.sh [--check]
set -euo pipefail
cd "$(dirname "$0")/../.."

crd=deploy/chart/crds/reconcilequeues.yaml

if [ $# -gt 1 ] || [ "${1:---check}" != --check ]; then
  echo "Usage: $0 [--check]" >&2
  exit 2
fi

fresh=$(mktemp)
trap 'rm -f "$fresh"' EXIT
.tools/bin/controller-gen crd paths=./broker/internal/manifest output:crd:stdout >"$fresh"

if [ $# -eq 0 ]; then
  mkdir -p "$(dirname "$crd")"
  cat "$fresh" >"$crd"
elif ! diff -u "$crd" "$fresh" >&2; then
  echo "$crd is stale: run 'make generate'." >&2
  exit 1
fi
