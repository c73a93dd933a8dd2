#!/usr/bin/env bash
# Puts a Chromium into .tools/bin, fetching Debian's if the machine lacks one. It
# never uses sudo.
set -euo pipefail

tools=$(cd "$(dirname "$0")/../.." && pwd -P)/.tools
home=$tools/chromium
log=$tools/chromium.log
mkdir -p "$tools/bin"

say() { printf '%s\n' "$@" >&2; }
have() { command -v "$1" >/dev/null; }

# use PATH links a browser that runs.
use() {
  [[ $("$1" --version 2>/dev/null) == *Chrom* ]] || return 1
  [ "$1" -ef "$tools/bin/chromium" ] || ln -sf "$1" "$tools/bin/chromium"
}

# from_apt [OPTION...] unpacks the headless browser, a font, and those of the
# browser's libraries that the machine lacks.
from_apt() (
  cd "$work" || exit
  needed=$(apt-get "$@" --simulate --no-install-recommends install chromium-headless-shell | awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }') || exit
  # shellcheck disable=SC2086 # One word for each package.
  apt-get "$@" download chromium-headless-shell chromium-common fonts-dejavu-core $needed || exit
  rm -rf "$home"
  for package in ./*.deb; do dpkg-deb --extract "$package" "$home" || exit; done
  cat >"$home/fonts.conf" <<'END'
<fontconfig>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <alias><family>monospace</family><prefer><family>DejaVu Sans Mono</family></prefer></alias>
  <alias><family>sans-serif</family><prefer><family>DejaVu Sans</family></prefer></alias>
</fontconfig>
END
  cat >"$home/run" <<'END'
#!/bin/sh
home=$(dirname "$(readlink -f "$0")")
for dir in "$home"/lib/*-linux-* "$home"/usr/lib/*-linux-* "$home"/usr/lib/*-linux-*/pulseaudio; do
  LD_LIBRARY_PATH=$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
done
export LD_LIBRARY_PATH FONTCONFIG_FILE="$home/fonts.conf"
exec "$home/usr/lib/chromium/chromium-headless-shell" "$@"
END
  chmod +x "$home/run"
)

# from_fresh_apt is for a machine whose package lists are missing or stale. It
# keeps lists of its own, which needs no root.
from_fresh_apt() {
  local options=(-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
  rm -f "$work"/*.deb
  mkdir -p "$work/lists/partial" "$work/cache/archives/partial" || return 1
  apt-get "${options[@]}" update || true # One source that is away does not spoil the others.
  from_apt "${options[@]}"
}

if use "$tools/bin/chromium"; then exit; fi
for name in chromium chromium-browser google-chrome; do
  if use "$(command -v "$name")"; then exit; fi
done

: >"$log"
if have apt-get && have dpkg-deb; then
  say "Fetching Chromium with apt-get download."
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  { from_apt || from_fresh_apt; } >>"$log" 2>&1 && use "$home/run" && exit
fi

say "No Chromium was found, and none could be fetched." "Put chromium or google-chrome on PATH."
if [ -s "$log" ]; then say "What was tried is in $log."; fi
exit 1
