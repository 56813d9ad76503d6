#!/usr/bin/env bash
# The published crates build with the oldest Rust that they claim.
set -euo pipefail
source .ci/lib.sh

oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
tools=$CARGO_TARGET_DIR/rust-$oldest
[ -x "$tools/bin/cargo" ] || micromamba create -y -q -p "$tools" -c conda-forge "rust=$oldest"
PATH=$tools/bin:$PATH
rustc --version | grep -F "rustc $oldest."
mapfile -t crates < <(published_crates)
cargo check -q --locked --all-features --target-dir "$tools/target" "${crates[@]/#/--package=}"
