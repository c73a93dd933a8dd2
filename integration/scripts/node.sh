#!/usr/bin/env bash
# Links Node.js into .tools/bin, fetching it if the machine lacks it, and builds
# the example worker. The build is also its type check. It never uses sudo.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd -P)
tools=$root/.tools
log=$tools/node.log
mkdir -p "$tools/bin"

say() { printf '%s\n' "$@" >&2; }

# use_node PATH takes a Node.js that is version 20 or later, and has npm beside it.
use_node() {
  local version pattern='^v([0-9]+)\.'
  version=$("$1" --version 2>/dev/null) || return 1
  [[ $version =~ $pattern ]] && [ "${BASH_REMATCH[1]}" -ge 20 ] || return 1
  [ -x "$(dirname "$1")/npm" ] || return 1
  node=$1
}

from_conda() {
  command -v micromamba >/dev/null || return 1
  say "Fetching Node.js from conda-forge."
  rm -rf "${tools:?}/node"
  micromamba create --yes --prefix "$tools/node" --override-channels --channel conda-forge 'nodejs>=20' >"$log" 2>&1 ||
    { say "What was tried is in $log." && return 1; }
}

use_node "$(command -v node)" || use_node "$tools/node/bin/node" || { from_conda && use_node "$tools/node/bin/node"; } || {
  say "No Node.js 20 or later with npm was found, and none could be fetched." \
    "Put both on PATH, or install micromamba."
  exit 1
}
if [ "$node" != "$tools/bin/node" ] && [ "$(readlink "$tools/bin/node")" != "$node" ]; then
  ln -sf "$node" "$tools/bin/node"
fi
PATH=$(dirname "$node"):$PATH

# A step's stamp holds the checksums of its inputs, and lies among its outputs.
cd "$root/client/examples/node"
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
