#!/usr/bin/env bash
# Watches the file sink's system calls: what it syncs, and that a failed call acknowledges nothing.
set -euo pipefail
source .ci/lib.sh
apt_install strace jq
bin=$CARGO_TARGET_DIR/debug
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
out=$scratch/out

# Runs the sample's first four records twice over, as two batches, under strace with these flags.
traced() {
  head -qn 4 examples/csv/sales.jsonl{,} | OUT_DIR=$out strace -f -qq -y -o "$scratch/trace" "$@" \
    "$bin/udsink" run --format records --batch-size 4 --retries 1 --results "$scratch/results" \
    --input /dev/stdin -- "$bin/example-csv" >"$scratch/log" 2>&1
}
# Each call that names a file, as `call path`.
calls() {
  sed -nE 's|^[0-9]+ +([a-z]+)\([0-9]+<([^>]*)>.*|\1 \2|p; s|^[0-9]+ +(rename).*"([^"]*)".*|\1 \2|p' "$scratch/trace"
}
expect() {
  echo "$1"
  diff <(echo "$2") <(echo "$3") || { cat "$scratch/log" && exit 1; }
}

traced -e trace=fsync,fdatasync
expect "a sync for each file in each batch, and one for each directory with a new entry" "\
fdatasync ./out/eu/tea.csv
fdatasync ./out/eu/tea.csv
fdatasync ./out/us/coffee.csv
fdatasync ./out/us/coffee.csv
fsync .
fsync ./out
fsync ./out/eu
fsync ./out/us" "$(calls | sed -n "s|$scratch|.|p" | LC_ALL=C sort)"

# The first record is for eu/tea.csv, and the second for another file.
refused() {
  if traced -P "$out/$1" -e "inject=$2:error=$3"; then echo "the run succeeded" && exit 1; fi
  expect "$3 from $2 on $1" '["failed","success"]' "$(jq -sc '.[:2] | map(.status)' "$scratch/results")"
  grep -q "$4" "$scratch/results"
}
cp "$out/eu/tea.csv" "$scratch/before"
refused eu/tea.csv write ENOSPC "No space left on device"
refused eu/tea.csv fdatasync EIO "Input/output error"
cmp "$out/eu/tea.csv" "$scratch/before"
refused eu fsync EIO "cannot sync"

# No example keeps the latest value or rotates, so these watch a test that does.
last_calls() {
  local runner="['strace', '-f', '-qq', '-y', '-o', '$scratch/trace', '-e', 'trace=fsync,fdatasync,/^rename']"
  cargo test --workspace --all-features --test files --config "target.'cfg(unix)'.runner = $runner" "$1" >"$scratch/log" 2>&1
  calls | tail -n "$2" | sed -E 's|/.*/\.tmp[^/]*|.|; s|\+[0-9T.]+Z|+TIME|'
}
expect "the latest value is synced, renamed, and its entry synced" "\
fdatasync ./.a.csv+new
rename ./a.csv
fsync ." "$(last_calls only_the_latest_good_value 3)"
expect "a file is synced before it is rotated, and its directory after" "\
fdatasync ./out.txt
rename ./out+TIME.txt
fdatasync ./out.txt
fsync ." "$(last_calls rotated_before_it_would_pass 4)"
