#!/usr/bin/env bash
# Links promtool into .tools/bin, fetching it if the machine lacks it. It never
# uses sudo.
set -euo pipefail

tools=$(cd "$(dirname "$0")/../.." && pwd -P)/.tools
log=$tools/promtool.log
mkdir -p "$tools/bin"

say() { printf '%s\n' "$@" >&2; }
have() { command -v "$1" >/dev/null; }

# use PATH links a promtool that runs and is version 2.34 or later.
use() {
  local version pattern='version ([0-9]+)\.([0-9]+)\.'
  version=$("$1" --version 2>&1) || return 1
  [[ $version =~ $pattern ]] && ((BASH_REMATCH[1] > 2 || BASH_REMATCH[1] == 2 && BASH_REMATCH[2] >= 34)) || return 1
  [ "$1" -ef "$tools/bin/promtool" ] || ln -sf "$1" "$tools/bin/promtool"
}

# from_apt PACKAGE takes the one program out of the distribution's package.
# Installing it would need root, and would start a service.
from_apt() {
  have apt-get && have dpkg-deb || return 1
  apt-cache show "$1" 2>/dev/null | grep '^Filename:' >/dev/null || return 1
  say "Fetching $1 with apt-get download."
  rm -rf "${tools:?}/promtool"
  mkdir -p "$tools/promtool" || return 1
  (
    cd "$tools/promtool" && apt-get download "$1" &&
      dpkg-deb --fsys-tarfile ./*.deb | tar -x --strip-components 2 ./usr/bin/promtool && rm ./*.deb
  ) >>"$log" 2>&1
}

from_conda() {
  have micromamba || return 1
  say "Fetching prometheus from conda-forge."
  rm -rf "${tools:?}/promtool"
  micromamba create --yes --no-deps --prefix "$tools/promtool" --override-channels --channel conda-forge \
    'prometheus>=2.34' >>"$log" 2>&1
}

fetched=$tools/promtool/bin/promtool
if use "$tools/bin/promtool" || use "$(command -v promtool)" || use "$fetched"; then exit; fi

# The smallest download comes first. Only newer distributions package promtool apart.
: >"$log"
from_apt promtool && use "$fetched" && exit
from_apt prometheus && use "$fetched" && exit
from_conda && use "$fetched" && exit

say "No promtool 2.34 or later was found, and none could be fetched." "Put one on PATH, or install micromamba."
if [ -s "$log" ]; then say "What was tried is in $log."; fi
exit 1
