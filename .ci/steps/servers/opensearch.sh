#!/usr/bin/env bash
# `sinks::OpenSearch`, example-bulk and example-cdc, against nodes that the tests start and stop.
set -euo pipefail
source .ci/lib.sh
apt_install curl

if [ -z "${OPENSEARCH_PREFIX:-}" ]; then
  command -v micromamba >/dev/null ||
    fail "install micromamba, or set OPENSEARCH_PREFIX to a conda environment that has opensearch"
  # Not in the checkout, which the server's user may be unable to read.
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  chmod 755 "$scratch"
  export OPENSEARCH_PREFIX=$scratch/opensearch
  micromamba create -q -y -p "$OPENSEARCH_PREFIX" --override-channels -c conda-forge 'opensearch=3.5'
fi

cargo test --workspace --all-features --test opensearch --test cdc -- --ignored --show-output
