#!/usr/bin/env bash
# The benchmark script and the fuzz target, which nothing else builds.
set -euo pipefail
venv=$CARGO_TARGET_DIR/compat-venv
python3 -m venv "$venv"
"$venv/bin/pip" install -q --disable-pip-version-check -r .ci/python-tools.txt
"$venv/bin/ruff" check --config dev/compat/ruff.toml dev/bench
"$venv/bin/ruff" format --config dev/compat/ruff.toml --check dev/bench
"$venv/bin/mypy" --strict dev/bench

cd dev/fuzz
cargo fmt --check
cargo clippy -q -- -D warnings
