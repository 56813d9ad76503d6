#!/usr/bin/env bash
# The SDK's sinks, windows and combinators use only what a connector crate could: they compile as
# a crate of their own.
set -euo pipefail
source .ci/outside.sh

python3 .ci/tools/generate.py connector "$scratch" .
cd "$scratch"
check() { cargo check -q --workspace --all-features --message-format short; }
check

echo 'mod private { use crate::sinker::Sinker; }' >>connector/lib.rs
refuses 'unresolved import `crate::sinker`' check
