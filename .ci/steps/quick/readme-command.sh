#!/usr/bin/env bash
# Runs the README's main command as it is written there.
set -euo pipefail

command=$(sed -e ':join' -e '/\\$/{N; s/\\\n//; b join}' README.md | grep -m 1 '^cargo run .*orders\.jsonl') ||
  { echo "README.md has no \`cargo run\` line for orders.jsonl" >&2; exit 1; }
echo "$command"
output=$(bash -c "$command" 2>&1) || { echo "$output"; exit 1; }
grep -v ' Compiling ' <<<"$output"

diff - <(grep '^on-success sink got' <<<"$output") <<'EXPECTED'
on-success sink got ["eu"] receipt for order 1
on-success sink got ["us"] {"order":2,"cents":499,"confirm":"original"}
on-success sink got ["jp"] receipt for order 4
EXPECTED
