# Deliberate changes since the last release that break nobody. Each entry has the released
# line (was), the line that replaces it (now), and the reason (why). "make baseline" empties the list.
- was: 'values.valkey.image default: "valkey/valkey:9.1.0"'
  now: 'values.valkey.image default: "docker.io/valkey/valkey:9.1.0"'
  why: It is the same image. The name is now fully qualified, because CRI-O can refuse a short one.
- was: 'reconqd --token-audience: text, default "reconq"'
  now: 'reconqd --token-audience: text, default [reconq]'
  why: >-
    The flag may now be repeated. The default is the same, and a single value means what it did, even with a comma in it.
    A command line that already gave the flag twice now accepts both audiences, where only the last one used to count.
