#!/usr/bin/env bash
# Clippy and rustdoc have no warning.
set -euo pipefail

cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
RUSTDOCFLAGS='-D warnings' cargo doc --workspace --all-features --no-deps
