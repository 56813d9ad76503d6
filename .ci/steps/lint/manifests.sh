#!/usr/bin/env bash
# Validates the examples' manifests, and the one that `udsink new` writes, against the rules in
# manifests.schema.json and against Numaflow's JSON schema. MANIFEST_SCHEMA is the path of the
# latter, which is api/json-schema/schema.json in Numaflow's repository.
set -euo pipefail
source .ci/lib.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tools=$CARGO_TARGET_DIR/python-tools
pip_install "$tools" -r .ci/python-tools.txt
validate() { "$tools/bin/check-jsonschema" --verbose --schemafile "$@"; }

"$CARGO_TARGET_DIR/debug/udsink" new "$scratch/my_sink" 2>/dev/null
# YAML would read this name, if it were bare, as no string.
"$CARGO_TARGET_DIR/debug/udsink" new "$scratch/null" 2>/dev/null

# A file may hold other documents too, such as a claim, and the validator reads only one.
manifests=()
for file in $(printf '%smanifest.yaml\n' examples/*/) "$scratch"/{my_sink,null}/monovertex.yaml; do
  prefix=$scratch/$(basename "$(dirname "$file")").
  csplit --quiet --prefix "$prefix" --suffix-format %d.yaml "$file" '/^---$/' '{*}'
  found=$(grep -l '^apiVersion: numaflow' "$prefix"*.yaml) || fail "$file has nothing for Numaflow"
  mapfile -t -O ${#manifests[@]} manifests <<<"$found"
done

# Fails unless the schema refuses a manifest after an edit, with the text that comes last.
caught() {
  sed "$2" examples/on-success/manifest.yaml >"$scratch/edited.yaml"
  refuses "$3" validate "$1" "$scratch/edited.yaml"
}

rules=.ci/steps/lint/manifests.schema.json
validate $rules "${manifests[@]}"
for sink in log blackhole; do
  caught $rules "s/^\( *\)fallback:/&\n\1  $sink: {}/" "fallback: '$sink' should not be valid"
done
caught $rules 's/cap: 10s/cap: 1m/' "'10s' was expected"

schema=${MANIFEST_SCHEMA:-../shared/manifest.schema.json}
if [ -z "${MANIFEST_SCHEMA:-}" ] && [ ! -f "$schema" ]; then
  echo "SKIPPED: Numaflow's schema was not applied, because MANIFEST_SCHEMA is not set"
  exit 0
fi

# As it is published, the schema does not take a MonoVertex, and lets unknown fields through.
apt_install jq
jq '{
  "$schema": "http://json-schema.org/draft-07/schema#",
  oneOf: [{"$ref": ("#/definitions/io.numaproj.numaflow.v1alpha1." + ("MonoVertex", "Pipeline"))}],
  definitions: (.definitions | map_values(if .properties then .additionalProperties = false else . end))
}' "$schema" >"$scratch/schema.json"
validate "$scratch/schema.json" "${manifests[@]}"
caught "$scratch/schema.json" 's/onSuccess:/onSucess:/' "'onSucess' was unexpected"
