#!/usr/bin/env bash
# What `Windowed` promises at full size: its syncs, a million messages in one window, SIGTERM as
# process 1, and 200 SIGKILLs.
set -euo pipefail
source .ci/lib.sh

apt_install strace
# One test makes the sink process 1 of a PID namespace, which some systems allow only root.
runner='env'
[ "$(id -u)" = 0 ] || runner='sudo'
# With `--workspace`, these are the binaries that the test command has built.
cargo test -q --workspace --all-features --config "target.'cfg(unix)'.runner='$runner'" \
  --test crash -- --ignored --nocapture
"$CARGO_TARGET_DIR/debug/crash-test" windowed --only kill --faults 200 --messages 100000
