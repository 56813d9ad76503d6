#!/usr/bin/env bash
# The benchmark script and the fuzz target, which nothing else builds.
set -euo pipefail
venv=$CARGO_TARGET_DIR/compat-venv
python3 -m venv "$venv"
"$venv/bin/pip" install -q --disable-pip-version-check -r .ci/python-tools.txt
"$venv/bin/ruff" check --config compat/ruff.toml bench
"$venv/bin/ruff" format --config compat/ruff.toml --check bench
"$venv/bin/mypy" --strict bench

cd fuzz
cargo fmt --check
cargo clippy -q -- -D warnings
