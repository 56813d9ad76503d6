#!/usr/bin/env bash
# The tests of example-postgres, which start and stop clusters of their own.
set -euo pipefail
source .ci/lib.sh
apt_install postgresql
PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH
cargo test --workspace --all-features --test postgres -- --ignored
