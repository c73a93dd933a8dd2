#!/usr/bin/env bash
# Puts the named tools into .tools/bin, and fetches those that the machine lacks.
# It needs no root. See "Tools" in docs/internals/developing.md.
#
# Usage: tools.sh NAME...
set -euo pipefail
cd "$(dirname "$0")/../.."
mkdir -p .tools/bin
root=$(pwd -P) tools=$(cd .tools && pwd -P)

# A program on PATH is used if the version that it prints matches the second column.
# Otherwise the tool comes from conda-forge. It comes from the last column if it has
# no conda-forge package, or if the machine has no micromamba.
table='
NAME                VERSION_ON_PATH              CONDA_FORGE                OTHER_SOURCE
kube-apiserver      v1\.                         kubernetes-server==1.34.3  envtest:1.34.1
kubectl             v1\.3[3-5]\.                 kubernetes-client==1.34.3  envtest:1.34.1
redis-server        v=([7-9]|[1-9][0-9])\.       redis-server==8.8.0        debian:redis-server,redis-tools
server-redis-7.0    ^Redis.*v=7\.0\.             redis-server==7.0.12       debian:redis-server,redis-tools
server-redis-8      ^Redis.*v=8\.                redis-server==8.8.0        -
server-valkey       ^Valkey                      valkey-server==9.1.0       -
node                ^v[2-9][0-9]\.               nodejs==22.22.3            -
promtool            version.(2\.(4[2-9]|5)|3\.)  -                          debian:prometheus
chromium            Chrom                        -                          debian:chromium-headless-shell,chromium-common,fonts-dejavu-core
buf                 ^1\.66\.0                    buf==1.66.0                go-install:github.com/bufbuild/buf/cmd/buf@v1.66.0
golangci-lint       version.v?2\.12\.2           golangci-lint==2.12.2      go-install:github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
helm                v4\.2\.                      kubernetes-helm==4.2.0     go-install:helm.sh/helm/v4/cmd/helm@v4.2.0
protoc-gen-go       -                            -                          go-tool:protoc-gen-go
protoc-gen-go-grpc  -                            -                          go-tool:protoc-gen-go-grpc
controller-gen      -                            -                          go-tool:controller-gen
'

# Each from_ function fills the empty folder $home, and leaves its programs in $home/bin.

from_conda() {
  local options=(--yes --override-channels --channel conda-forge)
  # The other packages hold Go programs, which need no libraries.
  [[ $1 =~ ^(redis|valkey|nodejs) ]] || options+=(--no-deps)
  rmdir "$home"
  micromamba create "${options[@]}" --prefix "$home" "$1"
}

from_go-install() { GOBIN=$home/bin go install "$1"; }

# integration/tools/go.mod has the version, and go builds the tool at its first use.
# Run such a tool from the root of the repository.
from_go-tool() { wrap "$1" "exec go tool -modfile=integration/tools/go.mod $1"; }

from_envtest() {
  local assets
  assets=$(go -C integration/tools tool setup-envtest use "$1" --bin-dir "$tools/envtest" -p path)
  chmod -R u+w "$tools/envtest" # Read-only folders would stop `make clean`.
  ln -s "$assets" "$home/bin"
}

# from_debian unpacks packages, and those of their dependencies that the machine lacks.
# It keeps package lists of its own, because only root can update the machine's.
from_debian() {
  local apt=(apt-get -o "Dir::State::Lists=$home/apt/lists" -o "Dir::Cache=$home/apt") missing deb libs
  mkdir -p "$home"/apt/{lists,archives}/partial
  cd "$home/apt"
  "${apt[@]}" update || true # One unreachable source does not spoil the others.
  # shellcheck disable=SC2086 # One word for each package.
  {
    missing=$("${apt[@]}" install --simulate --no-install-recommends ${1//,/ } | awk '$1 == "Inst" { print $2 }')
    "${apt[@]}" download ${1//,/ } $missing
  }
  for deb in ./*.deb; do dpkg-deb --extract "$deb" "$home"; done
  rm -rf "$home/apt"

  libs=$(printf '%s:' "$home"/{,usr/}lib/*-linux-* "$home"/usr/lib/*-linux-*/pulseaudio)
  local run="LD_LIBRARY_PATH=\"${libs%:}\" exec"
  if [ "$program" = chromium ]; then
    cp "$root/integration/scripts/fonts.conf" "$home"
    wrap chromium "FONTCONFIG_FILE=\"$home/fonts.conf\" $run \"$home/usr/lib/chromium/chromium-headless-shell\""
  else
    wrap "$program" "$run \"$home/usr/bin/$program\""
  fi
}

# wrap NAME COMMAND writes a program that runs COMMAND with its own arguments.
wrap() {
  mkdir -p "$home/bin"
  printf '#!/bin/sh\n%s "$@"\n' "$2" >"$home/bin/$1"
  chmod +x "$home/bin/$1"
}

fail() {
  rm -f "$tools/bin/$name"
  printf '%s\n' "$@" >&2
  exit 1
}

# suitable PATH succeeds if the program runs and has a version that the table accepts.
suitable() {
  local ask=(--version) version
  case $name in helm) ask=(version) ;; kubectl) ask=(version --client) ;; esac
  [ "$accepted" != - ] && version=$("$1" "${ask[@]}" 2>&1) && [[ $version =~ $accepted ]]
}

# find_installed sets $path to the machine's own program, or leaves it empty.
find_installed() {
  local candidate names=("$name" "$program")
  [ "$name" != chromium ] || names+=(chromium-browser google-chrome)
  path=
  if [ "$name" = redis-server ] && [ -n "${REDIS_SERVER:-}" ]; then
    { path=$(command -v "$REDIS_SERVER") && suitable "$path"; } ||
      fail "REDIS_SERVER=$REDIS_SERVER is not a Redis or Valkey server of version 7.0 or later."
  elif [[ $name == kube* && -n ${KUBEBUILDER_ASSETS:-} ]]; then
    path=$KUBEBUILDER_ASSETS/$name
    [ -x "$path" ] || fail "KUBEBUILDER_ASSETS=$KUBEBUILDER_ASSETS has no $name."
  else
    while [ -z "$path" ] && read -r candidate; do
      if ! [ "${candidate%/*}" -ef "$tools/bin" ] && suitable "$candidate" </dev/null; then path=$candidate; fi
    done < <(type -ap "${names[@]}")
  fi
}

# fetch sets $path to the fetched program. A source has a folder named after it, so a
# new version in the table is fetched at its first use.
fetch() {
  local source=$other advice="Put a suitable $program on PATH" home
  if [ "$conda" != - ]; then
    if command -v micromamba >/dev/null; then source=conda:$conda; else advice+=", or install micromamba"; fi
  fi
  [ "$source" != - ] || fail "$name was not found. $advice."
  home=$tools/${source//[^a-zA-Z0-9.]/-}
  path=$home/bin/$program
  # Fetched files hold their own path, so a checkout that has moved fetches them again.
  if [ "$(cat "$home/.complete" 2>/dev/null)" != "$home" ]; then
    [[ $source == go-tool:* ]] || echo "Fetching $name from $source" >&2
    rm -rf "$home"
    mkdir "$home"
    # On the left of ||, the subshell would go on after an error in spite of `set -e`.
    set +e
    (set -e; "from_${source%%:*}" "${source#*:}"; echo "$home" >"$home/.complete") >"$home.log" 2>&1
    set -e
    [ -e "$home/.complete" ] || fail "$name could not be fetched: see $home.log." "$advice."
  fi
  # Only Debian's versions are not pinned: each release of the system has its own.
  [[ $source != debian:* ]] || suitable "$path" || fail "This system's package has no suitable $name. $advice."
}

for name; do
  read -r _ accepted conda other < <(awk -v name="$name" '$1 == name' <<<"$table") ||
    { echo "The table in $0 has no tool named $name." >&2 && exit 2; }
  # A Redis flavor, server-FLAVOR, is the program that its package is named after.
  program=$name
  [[ $name != server-* ]] || program=${conda%%=*}

  find_installed
  [ -n "$path" ] || fetch
  [[ $path == /* ]] || path=$root/$path
  [ "$path" -ef "$tools/bin/$name" ] || ln -sf "$path" "$tools/bin/$name"
done
