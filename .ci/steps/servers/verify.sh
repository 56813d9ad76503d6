#!/usr/bin/env bash
# `udsink verify` passes every example that stores something, and catches each faulty sink on 20 seeds.
# The examples that need a server of their own are verified in their own steps.
set -euo pipefail

verify=(cargo test --workspace --all-features --test verify --)
"${verify[@]}" examples:: --ignored --show-output
VERIFY_SEEDS=20 "${verify[@]}" seeds::
