#!/usr/bin/env bash
# A project from `udsink new` works as it is, by the commands of its README.
set -euo pipefail
source .ci/outside.sh

snapshot "$scratch/udsink"
new_project my_sink --sdk-path "$scratch/udsink"
cargo fmt --check -p my_sink
cargo clippy -q --all-targets -- -D warnings
prints '1 passed' cargo test
prints 'stored order 2: "coffee"' udsink run --input sample.jsonl --format records -- cargo run
build_and_check

# The SDK is not on the registry, so its checkout stands in while the package is verified.
cargo package -q --config "patch.crates-io.udsink.path = '$scratch/udsink/sdk'"
