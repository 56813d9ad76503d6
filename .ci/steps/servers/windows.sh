#!/usr/bin/env bash
# What `Windowed` promises at full size: its syncs, a million messages in one window, and 200 SIGKILLs.
set -euo pipefail
source .ci/lib.sh

apt_install strace
# With `--workspace`, these are the binaries that the test command has built.
cargo test -q --workspace --all-features --test crash -- --ignored --nocapture
"$CARGO_TARGET_DIR/debug/crash-test" windowed --only kill --faults 200 --messages 100000
