#!/usr/bin/env bash
# Builds the example Node.js worker, if it is stale. The build is also its type check.
set -euo pipefail
cd "$(dirname "$0")/../.."

bash integration/scripts/tools.sh node
# npm lies beside the real node.
PATH=$(dirname "$(readlink .tools/bin/node)"):$PATH

# A step's stamp holds the checksums of its inputs, and lies among its outputs.
cd client/examples/node
packages=$(cksum package.json package-lock.json .npmrc)
if [ "$(cat node_modules/.stamp 2>/dev/null)" != "$packages" ]; then
  npm ci --include=dev --no-audit --no-fund
  printf '%s\n' "$packages" >node_modules/.stamp
fi

sources=$packages$(cksum tsconfig.json src/*.ts ../../../proto/reconq/v1/*.proto)
if [ "$(cat dist/.stamp 2>/dev/null)" != "$sources" ]; then
  rm -rf dist src/generated
  npm run --silent build
  printf '%s\n' "$sources" >dist/.stamp
fi
