#!/usr/bin/env bash
# Runs the commands of docs/dead-letters.md as they stand: divert, count, read and replay.
set -euo pipefail
source .ci/lib.sh
apt_install jq
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
ln -s "$PWD/examples" "$scratch"
ln -s "$(realpath "$CARGO_TARGET_DIR")" "$scratch/target"
# shellcheck disable=SC2016
sed -n '/^```sh$/,/^```$/{/^```/!p}' docs/dead-letters.md >"$scratch/commands"
cd "$scratch"

PATH=$scratch/target/debug:$PATH bash -euo pipefail commands | tee printed
grep -q '^ *1 "the field \\"colour\\" has no column' printed
grep -q '^ *1 "the value is not a JSON object' printed
grep -qxF '{"order":6,"colour":"black"}' printed
diff fixed/eu/tea.csv <(printf 'order,colour\n6,black\n')
[ -z "$(ls dead)" ] || fail "the replay left new dead letters"
