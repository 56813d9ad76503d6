#!/usr/bin/env bash
# Validates the examples' manifests, and the one that `udsink new` writes, against Numaflow's JSON
# schema. MANIFEST_SCHEMA is the path of that file, api/json-schema/schema.json in its repository.
set -euo pipefail
source .ci/lib.sh

for example in examples/*/; do
  [ -f "${example}manifest.yaml" ] || fail "$example has no manifest.yaml"
done
# The engine waits out its backoff before it stops, and a pod has 30 s.
if project_files 'examples/*.yaml' 'cli/template/*.yaml' | xargs grep -nE '\bcap:' | grep -v 'cap: 10s'; then
  fail "a backoff's cap must be 10s"
fi

schema=${MANIFEST_SCHEMA:-../shared/manifest.schema.json}
if [ -z "${MANIFEST_SCHEMA:-}" ] && [ ! -f "$schema" ]; then
  echo "SKIPPED: no manifest was validated, because MANIFEST_SCHEMA is not set"
  exit 0
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# As it is published, the schema does not take a MonoVertex, and lets unknown fields through.
apt_install jq
jq '{
  "$schema": "http://json-schema.org/draft-07/schema#",
  oneOf: [{"$ref": ("#/definitions/io.numaproj.numaflow.v1alpha1." + ("MonoVertex", "Pipeline"))}],
  definitions: (.definitions | map_values(if .properties then .additionalProperties = false else . end))
}' "$schema" >"$scratch/schema.json"

tools=$CARGO_TARGET_DIR/python-tools
pip_install "$tools" -r .ci/python-tools.txt
validate() { "$tools/bin/check-jsonschema" --schemafile "$scratch/schema.json" "$@"; }

"$CARGO_TARGET_DIR/debug/udsink" new "$scratch/my_sink" 2>/dev/null
# YAML would read this name, if it were bare, as no string.
"$CARGO_TARGET_DIR/debug/udsink" new "$scratch/null" 2>/dev/null
validate examples/*/manifest.yaml "$scratch"/{my_sink,null}/monovertex.yaml

sed 's/onSuccess:/onSucess:/' examples/on-success/manifest.yaml >"$scratch/misspelt.yaml"
refuses "'onSucess' was unexpected" validate --verbose "$scratch/misspelt.yaml"
