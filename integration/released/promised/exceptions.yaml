# Deliberate changes since the last release that break nobody. Each entry has the released
# line (was), the line that replaces it (now), and the reason (why). "make baseline" empties the list.
