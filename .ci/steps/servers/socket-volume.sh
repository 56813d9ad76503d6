#!/usr/bin/env bash
# Reasons on a full and on a read-only socket directory. The test mounts a volume of its own, in a
# mount namespace that ends with it.
set -euo pipefail
source .ci/lib.sh
runner='unshare --mount'
[ "$(id -u)" = 0 ] || runner="sudo $runner"
cargo test --workspace --all-features --config "target.'cfg(unix)'.runner='$runner'" \
  --test server -- --ignored reasons::
