#!/usr/bin/env bash
# `udsink verify --image`, with a volume and through the proxy.
set -euo pipefail

cargo test --workspace --all-features --test verify -- image:: --ignored
