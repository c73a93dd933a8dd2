#!/usr/bin/env bash
# Puts one version of a Go program into .tools/bin. It takes conda-forge's build
# where there is one, because compiling the larger ones takes minutes.
#
# Usage: tool.sh GO_PACKAGE VERSION [CONDA_PACKAGE]
set -euo pipefail

package=$1 version=$2 conda_package=${3:-}
name=${package##*/}
tools=$(cd "$(dirname "$0")/../.." && pwd -P)/.tools
mkdir -p "$tools/bin"
rm -rf "${tools:?}/bin/$name" "${tools:?}/$name"

if [ -n "$conda_package" ] && command -v micromamba >/dev/null &&
  micromamba create --yes --no-deps --prefix "$tools/$name" --override-channels --channel conda-forge \
    "$conda_package==${version#v}" >"$tools/$name.log" 2>&1; then
  ln -s "$tools/$name/bin/$name" "$tools/bin/$name"
else
  GOBIN=$tools/bin go install "$package@$version"
fi
