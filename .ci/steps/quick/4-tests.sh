#!/usr/bin/env bash
# Runs the README's test command as it is written there.
set -euo pipefail
source .ci/lib.sh

command=$(grep -m 1 '^cargo test' README.md) || fail "README.md has no \`cargo test\` line"
echo "$command"
bash -c "$command"
