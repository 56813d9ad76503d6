#!/usr/bin/env bash
# Validates the examples' manifests, and the one that `udsink new` writes, against Numaflow's JSON
# schema for a MonoVertex or a Pipeline. MANIFEST_SCHEMA is the path of that schema.
set -euo pipefail

for example in examples/*/; do
  manifest=${example}manifest.yaml
  [ -f "$manifest" ] || { echo "$example has no $manifest" >&2; exit 1; }
done

schema=${MANIFEST_SCHEMA:-../shared/manifest.schema.json}
if [ -z "${MANIFEST_SCHEMA:-}" ] && [ ! -f "$schema" ]; then
  # On GitHub, the prefix makes it an annotation of the run.
  echo "${GITHUB_ACTIONS:+::warning::}SKIPPED: no manifest was validated, because MANIFEST_SCHEMA is not set"
  exit 0
fi

tools=$CARGO_TARGET_DIR/check-jsonschema
if ! "$tools/bin/check-jsonschema" --version 2>/dev/null; then
  python3 -m venv --clear "$tools"
  "$tools/bin/pip" install -q --disable-pip-version-check check-jsonschema
fi
validate() { "$tools/bin/check-jsonschema" --schemafile "$schema" "$@"; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$CARGO_TARGET_DIR/debug/udsink" new "$scratch/my_sink" 2>/dev/null
# YAML would read this name, if it were bare, as no string.
"$CARGO_TARGET_DIR/debug/udsink" new "$scratch/null" 2>/dev/null
validate examples/*/manifest.yaml "$scratch"/{my_sink,null}/monovertex.yaml

sed 's/onSuccess:/onSucess:/' examples/on-success/manifest.yaml >"$scratch/misspelt.yaml"
if validate "$scratch/misspelt.yaml" >/dev/null; then
  echo "$schema lets an unknown field through" >&2
  exit 1
fi
