#!/usr/bin/env bash
# Validates the examples' manifests, and the one that `udsink new` writes, against the rules in
# manifests.schema.json. servers/kubernetes checks them as a cluster would.
set -euo pipefail
source .ci/lib.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

tools=$CARGO_TARGET_DIR/python-tools
pip_install "$tools" -r .ci/python-tools.txt
validate() {
  "$tools/bin/check-jsonschema" --verbose --schemafile .ci/steps/lint/manifests.schema.json "$@"
}

"$CARGO_TARGET_DIR/debug/udsink" new "$scratch/my_sink" 2>/dev/null
# Listed by directory, so that an example with no manifest fails.
mapfile -t manifests < <(printf '%smanifest.yaml\n' examples/*/)
validate "${manifests[@]}" "$scratch/my_sink/monovertex.yaml"

# Fails unless the rules refuse a manifest after an edit, with the text that comes last.
caught() {
  sed "$1" examples/on-success/manifest.yaml >"$scratch/edited.yaml"
  refuses "$2" validate "$scratch/edited.yaml"
}

for sink in log blackhole; do
  caught "s/^\( *\)fallback:/&\n\1  $sink: {}/" "fallback: '$sink' should not be valid"
done
caught 's/cap: 10s/cap: 1m/' "'10s' was expected"
caught 's/readTimeout: 10ms/readBatchSize: 9/' "'readTimeout' is a required property"
