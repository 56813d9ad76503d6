#!/usr/bin/env bash
# rustfmt, on every workspace in the repository.
set -euo pipefail
source .ci/lib.sh

for manifest in $(project_files '*Cargo.toml' | xargs grep -lx '\[workspace\]'); do
  echo "$manifest"
  (cd "$(dirname "$manifest")" && cargo fmt --all --check)
done
