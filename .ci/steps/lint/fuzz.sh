#!/usr/bin/env bash
# The fuzz target, which nothing else builds.
set -euo pipefail

cp Cargo.lock dev/fuzz
cd dev/fuzz
# Clippy links nothing, so libFuzzer's C++ need not be compiled.
CUSTOM_LIBFUZZER_PATH=/unused/libfuzzer.a cargo clippy -q -- -D warnings
