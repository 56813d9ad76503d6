#!/usr/bin/env bash
# Clippy and the tests of example-parquet, which is a workspace of its own. The tests start and stop
# SeaweedFS's S3 server, run `udsink verify`, and read the objects with DuckDB.
set -euo pipefail
source .ci/lib.sh

apt_install curl
tools=$CARGO_TARGET_DIR/object-store
[ -x "$tools/bin/weed" ] || micromamba create -y -q -p "$tools" -c conda-forge 'seaweedfs>=4.18' duckdb-cli
PATH=$PATH:$tools/bin

cd examples/parquet
cargo clippy --locked --all-targets -- -D warnings
cargo test --locked -- --include-ignored
