#!/usr/bin/env bash
# `udsink verify` passes every example that stores something, and catches each faulty sink on 20 seeds.
# The examples that need a server of their own are verified in their own steps.
set -euo pipefail

verify=(cargo test --workspace --all-features --test verify --)
# These mostly wait for a time-out, so they run side by side.
"${verify[@]}" examples:: proxy:: --ignored --show-output --test-threads 3
VERIFY_SEEDS=20 "${verify[@]}" seeds::
