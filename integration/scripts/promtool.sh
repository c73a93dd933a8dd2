#!/usr/bin/env bash
# Links promtool into .tools/bin, fetching it if the machine lacks it. It never
# uses sudo.
set -euo pipefail

tools=$(cd "$(dirname "$0")/../.." && pwd -P)/.tools
log=$tools/promtool.log
mkdir -p "$tools/bin"

say() { printf '%s\n' "$@" >&2; }
have() { command -v "$1" >/dev/null; }

# use PATH links a promtool that runs and is version 2.42 or later.
use() {
  local version pattern='version ([0-9]+)\.([0-9]+)\.'
  version=$("$1" --version 2>&1) || return 1
  [[ $version =~ $pattern ]] && ((BASH_REMATCH[1] > 2 || BASH_REMATCH[1] == 2 && BASH_REMATCH[2] >= 42)) || return 1
  [ "$1" -ef "$tools/bin/promtool" ] || ln -sf "$1" "$tools/bin/promtool"
}

# from_apt [OPTION...] takes the one program out of the distribution's package.
# Installing it would need root, and would start a service. Newer distributions
# package promtool apart, which is the smaller download.
from_apt() (
  cd "$work" || exit
  apt-get "$@" download promtool || apt-get "$@" download prometheus || exit
  dpkg-deb --fsys-tarfile ./*.deb | tar -x -C "$tools" --strip-components 2 ./usr/bin/promtool
)

# from_fresh_apt is for a machine whose package lists are missing or stale. It
# keeps lists of its own, which needs no root.
from_fresh_apt() {
  local options=(-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
  mkdir -p "$work/lists/partial" "$work/cache" || return 1
  apt-get "${options[@]}" update || true # One source that is away does not spoil the others.
  from_apt "${options[@]}"
}

if use "$tools/bin/promtool" || use "$(command -v promtool)"; then exit; fi

# conda-forge is no way out: its prometheus package lacks promtool.
: >"$log"
if have apt-get && have dpkg-deb; then
  say "Fetching promtool with apt-get download."
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  { from_apt || from_fresh_apt; } >>"$log" 2>&1 && use "$tools/bin/promtool" && exit
fi

say "No promtool 2.42 or later was found, and none could be fetched." "It comes with Prometheus: put it on PATH."
if [ -s "$log" ]; then say "What was tried is in $log."; fi
exit 1
