#!/usr/bin/env bash
# Runs the README's main command as it is written there.
set -euo pipefail
source .ci/outside.sh
# Other steps are running the workspace's binaries, so these go elsewhere.
export CARGO_TARGET_DIR=$scratch

command=$(sed -e ':join' -e '/\\$/{N; s/\\\n//; b join}' README.md | grep -m 1 '^cargo run .*orders\.jsonl') ||
  fail "README.md has no \`cargo run\` line for orders.jsonl"
echo "$command"
output=$(bash -c "$command" 2>&1) || { echo "$output"; exit 1; }
grep -v ' Compiling ' <<<"$output"

diff - <(grep '^on-success sink got' <<<"$output") <<'EXPECTED'
on-success sink got ["eu"] receipt for order 1
on-success sink got ["us"] {"order":2,"cents":499,"confirm":"original"}
on-success sink got ["jp"] receipt for order 4
EXPECTED
grep -q '1  fallback  *sent to the fallback sink' <<<"$output" || fail "the bad order did not reach a fallback sink"
