#!/usr/bin/env bash
# A sink that cannot start says why in the termination log and in the folder that Numaflow's UI
# shows. The step has a /dev and a /var of its own, and no network.
set -euo pipefail
source .ci/lib.sh
if [ "${1:-}" != --inside ]; then
  apt_install jq
  as_root unshare --mount --net bash "$0" --inside "$CARGO_TARGET_DIR/debug"
  exit
fi

bin=$2 scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
log=/dev/termination-log errors=/var/numaflow/runtime/application-errors
touch "$scratch/null"
mount --bind /dev/null "$scratch/null"
mount -t tmpfs none /dev
mount -t tmpfs none /var
touch /dev/null
mount --bind "$scratch/null" /dev/null
umount "$scratch/null"

# Starts an example with only these variables. No example can make its socket, so each must fail.
start() {
  if timeout 60 env -i UDSINK_SOCKET_DIR=/dev/null/sockets "${@:2}" "$bin/example-$1" 2>"$scratch/stderr"; then
    fail "example-$1 did not fail"
  fi
}

# Fails unless both places have the same text, and it matches the pattern. It then clears them.
reported() {
  local text container=${2:-udsink}
  text=$(<$log)
  # shellcheck disable=SC2053
  [[ $text == $1 ]] || fail "the termination log has \"$text\", and not: $1"$'\n'"$(<"$scratch/stderr")"
  jq -e --arg text "$text" --arg container "$container" \
    '.message == $text and .container == $container' "$errors/$container"/*.json >/dev/null
  rm -r $errors
  : >$log
}

echo "outside a pod, nothing is created"
start csv
[ ! -e $log ] || fail "$log was created"
[ -z "$(ls -A /var)" ]

mkdir -p /var/numaflow/runtime
seq 1000 >$log

echo "an error of the program's own replaces what the log had"
start csv
reported 'set OUT_DIR to the directory for the files'

echo "so does one from the server, and one from the set-up of telemetry"
start blackhole
reported 'cannot create the directory /dev/null/sockets: *'
start log LOG_FORMAT=yaml
reported 'LOG_FORMAT: *one of text, json*'

echo "a constructor's error is under its own container's name, and only stderr has the secret"
start dead-letters NUMAFLOW_UD_CONTAINER_TYPE=fb-udsink OUT_DIR=/dev/null/s3cret
grep -q s3cret "$scratch/stderr"
if grep -r s3cret $log $errors; then fail "the secret was reported"; fi
reported 'cannot *$OUT_DIR*' fb-udsink

echo "every example of the workspace reports"
for dir in examples/*/; do
  if grep -q '^\[workspace\]' "$dir/Cargo.toml"; then continue; fi
  echo "  $dir"
  start "$(basename "$dir")" LOG_FORMAT=yaml
  reported '?*'
done
