#!/usr/bin/env bash
# The published crates build with the oldest Rust that they claim.
set -euo pipefail

oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
tools=$CARGO_TARGET_DIR/rust-$oldest
[ -x "$tools/bin/cargo" ] || micromamba create -y -q -p "$tools" -c conda-forge "rust=$oldest"
PATH=$tools/bin:$PATH
rustc --version | grep -F "rustc $oldest."
cargo check -q --locked --all-features --target-dir "$tools/target" -p udsink -p udsink-proto -p udsink-conformance -p udsink-cli
