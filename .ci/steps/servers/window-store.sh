#!/usr/bin/env bash
# The window store on a volume that is really full, and its upgrade under a SIGKILL at each write.
set -euo pipefail
source .ci/lib.sh

apt_install strace
volume=$(mktemp -d)
trap 'as_root umount "$volume"; rmdir "$volume"' EXIT
as_root mount -t tmpfs -o "size=8m,uid=$(id -u)" udsink-test "$volume"
# One at a time: until a child process has started, it holds the room of another test's deleted files.
SMALL_VOLUME=$volume RUST_TEST_THREADS=1 cargo test --workspace --all-features --test window -- --ignored --show-output
