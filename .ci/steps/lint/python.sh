#!/usr/bin/env bash
# Ruff on all Python, and mypy on the scripts that need only the standard library.
set -euo pipefail
source .ci/lib.sh
venv=$CARGO_TARGET_DIR/python-tools

pip_install "$venv" -r .ci/python-tools.txt
mapfile -t scripts < <(project_files '*.py')
"$venv/bin/ruff" check --config dev/compat/ruff.toml "${scripts[@]}"
"$venv/bin/ruff" format --config dev/compat/ruff.toml --check "${scripts[@]}"
"$venv/bin/mypy" --strict .ci/tools
"$venv/bin/mypy" --strict dev/bench
