#!/usr/bin/env bash
# One source builds on the official crate too, and the suite finds in the other SDKs exactly what
# conformance-tests/SDKS.md says.
set -euo pipefail
source .ci/lib.sh
bin=$CARGO_TARGET_DIR/debug
venv=$CARGO_TARGET_DIR/compat-venv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd dev/compat

pip_install "$venv" -r requirements.txt -r ../../.ci/python-tools.txt
"$venv/bin/mypy" .
# With Clippy as our own crates' compiler, one pass over the dependencies serves to lint and to build.
export RUSTC_WORKSPACE_WRAPPER=clippy-driver
cargo build -q --bins --tests 2>&1 | tee "$scratch/lints"
if grep -q '^warning' "$scratch/lints"; then fail "Clippy has warnings"; fi
cargo test -q

# The other SDKs have fixed paths.
[ -w /var/run/numaflow ] || as_root install -d -o "$(id -u)" /var/run/numaflow
fixed=(--socket-dir /var/run/numaflow)

# Runs the suite, and shows all but the cases that pass.
check() {
  "$bin/udsink" check "$@" | grep -v '^ok'
}

sdk=(--profile sdk --strict)
check "${sdk[@]}" --json "$scratch/udsink.json" -- "$bin/scripted-udsink"
check "${sdk[@]}" "${fixed[@]}" --json "$scratch/official.json" --timeout 10s \
  --known-failing official.known-failing -- "$bin/scripted-official"
check "${sdk[@]}" "${fixed[@]}" --json "$scratch/python.json" --timeout 20s \
  --known-failing pynumaflow.known-failing -- "$venv/bin/python" scripted.py
"$venv/bin/python" table.py "$scratch"/{udsink,official,python}.json >"$scratch/table"
sed -n '/^| Case | Level | udsink/,/^$/p' ../../conformance-tests/SDKS.md | grep . | diff - "$scratch/table"

check --only batch/500 -- "$bin/ack-udsink"
check --only batch/500 "${fixed[@]}" -- "$bin/ack-official"
check --only batch/500 "${fixed[@]}" -- "$venv/bin/python" ack.py
