#!/usr/bin/env bash
# Links redis-server and kube-apiserver (and kubectl, when it comes with it)
# into .tools/bin, fetching what the machine lacks. It never uses sudo.
#
# Usage: servers.sh [--redis-optional]
#
# It also links a server of each flavor that the conformance suite runs on.
# With --redis-optional it leaves those out, and can do without any Redis.
#
#   REDIS_SERVER        the Redis or Valkey server to use
#   REDIS_FLAVORS       some of redis-7.0, redis-8, valkey and default, which is
#                       the server above (default: the first three)
#   KUBEBUILDER_ASSETS  a folder that holds the kube-apiserver to use
set -euo pipefail

readonly kubernetes_version=1.34
readonly setup_envtest=sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3

case "$*" in
  "") redis_optional=false ;;
  --redis-optional) redis_optional=true ;;
  *) echo "usage: $0 [--redis-optional]" >&2; exit 2 ;;
esac

tools=$(dirname "$0")/../../.tools
mkdir -p "$tools/bin"
tools=$(cd "$tools" && pwd -P)
log=$tools/servers.log
: >"$log"

say() { printf '%s\n' "$@" >&2; }
have() { command -v "$1" >/dev/null; }

# give_up prints its arguments, and points to the log if a fetch wrote to it.
give_up() {
  say "$@"
  if [ -s "$log" ]; then say "What was tried is in $log."; fi
  exit 1
}

# link NAME PATH points .tools/bin/NAME at PATH.
link() {
  local target
  target=$(cd "$(dirname "$2")" && pwd -P)/$(basename "$2")
  if [ "$target" != "$tools/bin/$1" ] && [ "$(readlink "$tools/bin/$1")" != "$target" ]; then
    ln -sf "$target" "$tools/bin/$1"
  fi
}

# use_redis PATH links a server that runs and is version 7.0 or later.
use_redis() {
  local version pattern=' v=([0-9]+)\.'
  version=$("$1" --version 2>/dev/null) || return 1
  [[ $version =~ $pattern ]] || return 1
  if [ "${BASH_REMATCH[1]}" -lt 7 ]; then
    say "Not using $1: it is older than Redis 7.0."
    return 1
  fi
  link redis-server "$1"
}

# use_flavor FLAVOR PATH links a server that runs and is of that flavor.
use_flavor() {
  case "$1 $("$2" --version 2>/dev/null)" in
    "redis-7.0 Redis server v=7.0."* | "redis-8 Redis server v=8."* | "valkey Valkey server v="*) link "server-$1" "$2" ;;
    *) return 1 ;;
  esac
}

# use_apiserver PATH links an API server that runs, and the kubectl beside it.
use_apiserver() {
  "$1" --version >/dev/null 2>&1 || return 1
  link kube-apiserver "$1" || return 1
  if [ -x "$(dirname "$1")/kubectl" ]; then link kubectl "$(dirname "$1")/kubectl"; fi
}

# from_conda FOLDER SPEC... installs conda-forge packages into .tools/FOLDER.
from_conda() {
  have micromamba || return 1
  say "Fetching ${*:2} from conda-forge."
  rm -rf "${tools:?}/$1"
  micromamba create --yes --prefix "$tools/$1" --override-channels --channel conda-forge "${@:2}" >>"$log" 2>&1
}

# from_apt unpacks the distribution's Redis into .tools/apt. Installing it
# would need root, and would start a service.
from_apt() {
  have apt-get && have dpkg || return 1
  say "Fetching Redis with apt-get download."
  rm -rf "${tools:?}/apt"
  mkdir -p "$tools/apt" || return 1
  (
    cd "$tools/apt" || exit
    missing=$(apt-get install --simulate --no-install-recommends redis-tools | awk '$1 == "Inst" { print $2 }') || exit
    # shellcheck disable=SC2086 # One word for each package.
    apt-get download redis-tools $missing || exit
    for deb in ./*.deb; do dpkg --extract "$deb" . || exit; done
    # Redis is one program that acts on the name it is called by.
    ln -s redis-check-rdb usr/bin/redis-server || exit
    libs=$(find "$PWD" -name '*.so*' -exec dirname {} \; | sort -u | paste -sd: -)
    printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$libs" "$PWD/usr/bin/redis-server" >redis-server
    chmod +x redis-server
  ) >>"$log" 2>&1
}

from_brew() {
  have brew || return 1
  say "Installing Redis with Homebrew."
  brew install redis >>"$log" 2>&1
}

from_envtest() {
  local assets
  say "Fetching kube-apiserver with setup-envtest."
  assets=$(go run "$setup_envtest" use "$kubernetes_version.x" --bin-dir "$tools/envtest" -p path 2>>"$log") || return 1
  # setup-envtest leaves its folders read-only, which would stop `make clean`.
  chmod -R u+w "$tools/envtest"
  use_apiserver "$assets/kube-apiserver"
}

find_redis() {
  local path
  for path in "$(command -v redis-server)" "$(command -v valkey-server)" \
    "$tools/redis/bin/redis-server" "$tools/apt/redis-server"; do
    use_redis "$path" && return
  done
  from_conda redis 'redis-server>=7' && use_redis "$tools/redis/bin/redis-server" && return
  from_apt && use_redis "$tools/apt/redis-server" && return
  from_brew && use_redis "$(brew --prefix redis)/bin/redis-server"
}

# find_flavor FLAVOR PACKAGE VERSION gives a fetched flavor a folder of its own,
# because the packages hold files of the same names.
find_flavor() {
  local path
  for path in "$tools/bin/server-$1" "$(command -v "$2")" "$tools/redis/bin/$2" "$tools/$1/bin/$2" "$tools/apt/$2"; do
    use_flavor "$1" "$path" && return
  done
  from_conda "$1" "$2$3" && use_flavor "$1" "$tools/$1/bin/$2" && return
  # Debian 12 and Ubuntu 24.04 have Redis 7.0.
  [ "$1" = redis-7.0 ] && [ ! -x "$tools/apt/$2" ] && from_apt && use_flavor "$1" "$tools/apt/$2"
}

find_apiserver() {
  local path
  for path in "${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS/kube-apiserver}" "$(command -v kube-apiserver)" \
    "$tools/kubernetes/bin/kube-apiserver" "$tools"/envtest/k8s/*/kube-apiserver; do
    use_apiserver "$path" && return
  done
  from_conda kubernetes "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" &&
    use_apiserver "$tools/kubernetes/bin/kube-apiserver" && return
  from_envtest
}

find_apiserver || give_up \
  "No kube-apiserver was found, and none could be fetched." \
  "Put one on PATH, set KUBEBUILDER_ASSETS to a folder that holds one, or install micromamba."

if [ -n "${REDIS_SERVER:-}" ]; then
  use_redis "$(command -v "$REDIS_SERVER")" ||
    give_up "REDIS_SERVER=$REDIS_SERVER is not a Redis or Valkey server of version 7.0 or later."
elif ! find_redis; then
  rm -f "$tools/bin/redis-server"
  $redis_optional || give_up \
    "No Redis 7.0 or later was found, and none could be fetched." \
    "Install redis-server with your package manager, set REDIS_SERVER to one, or install micromamba."
  say "No Redis 7.0 or later was found: going on without it."
fi

if $redis_optional; then exit; fi
flavors=${REDIS_FLAVORS:-redis-7.0,redis-8,valkey}
found=default missing=
for flavor in ${flavors//,/ }; do
  case $flavor in
    default) continue ;;
    redis-7.0) package=(redis-server '=7.0') ;;
    redis-8) package=(redis-server '=8') ;;
    valkey) package=(valkey-server '') ;;
    *) give_up "REDIS_FLAVORS has $flavor; it takes redis-7.0, redis-8, valkey and default, with commas between." ;;
  esac
  if find_flavor "$flavor" "${package[@]}"; then found=$found,$flavor; else missing="$missing $flavor"; fi
done
[ -z "$missing" ] || give_up \
  "The conformance suite needs servers that were not found and could not be fetched:$missing." \
  "Install micromamba, or link each one as .tools/bin/server-FLAVOR." \
  "To test on fewer, say so: make test REDIS_FLAVORS=${found#default,}"
