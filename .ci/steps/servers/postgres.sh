#!/usr/bin/env bash
# The tests of the PostgreSQL sinks, which start and stop clusters of their own.
set -euo pipefail
source .ci/lib.sh
apt_install postgresql pgbouncer openssl
PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH:/usr/sbin
# They mostly wait, for a time-out or for the sink to give up.
cargo test --workspace --all-features --test table --test postgres --test example_table --test mirror --test mirrored --test from_avro -- --ignored --test-threads 8
