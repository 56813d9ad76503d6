#!/usr/bin/env bash
# An open breaker reaches the folder that Numaflow's UI shows. The step has a /var of its own.
set -euo pipefail
source .ci/lib.sh
if [ $# = 0 ]; then
  apt_install jq
  as_root unshare --mount bash "$0" "$CARGO_TARGET_DIR/debug"
  exit
fi

bin=$1 runtime=/var/numaflow/runtime scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; rm -rf "$scratch"' EXIT
mount -t tmpfs none /var
cd "$scratch"

await() {
  local end=$((SECONDS + 120))
  until "$@" &>/dev/null; do
    [ $SECONDS -lt $end ] || fail "$(tail ./*.log)"$'\n'"gave up waiting for: $*"
    sleep 0.1
  done
}

# It answers every POST with 501.
python3 -u -m http.server --bind 127.0.0.1 0 >webhook.log 2>&1 &
await grep -o 'http://[0-9.:]*' webhook.log
url=$(grep -om 1 'http://[0-9.:]*' webhook.log)

# Runs example-webhook through an outage, until a command succeeds. It must then stop cleanly.
outage_until() {
  local sink run
  (umask 077 && WEBHOOK_URL=$url/s3cret RUST_LOG=udsink=debug UDSINK_SOCKET_DIR=. exec "$bin/example-webhook") 2>sink.log &
  sink=$!
  await test -e sinker-server-info
  seq 20 | "$bin/udsink" run --socket-dir . >run.log 2>&1 &
  run=$!
  await "$@"
  kill "$sink"
  wait "$sink"
  wait "$run" || true
  grep -q 'the breaker opened' sink.log
}

echo "without the volume, nothing is created"
outage_until grep "not shown in Numaflow's UI" sink.log
[ -z "$(ls -A /var)" ]

echo "a read-only volume does no harm"
mkdir -p $runtime
mount -t tmpfs -o ro none $runtime
outage_until grep "not shown in Numaflow's UI" sink.log

echo "the folder is there before the engine, which would keep it to itself, can connect"
mount -t tmpfs -o size=20m none $runtime
errors=$runtime/application-errors
WEBHOOK_URL=$url "$bin/udsink" run -- "$bin/example-webhook" </dev/null >run.log 2>&1
[ -d $errors/udsink ]
rm -r $errors

echo "the report has its cause, in folders that any user can write"
outage_until compgen -G "$errors/udsink/*.json"
[ "$(stat -c %a $errors $errors/udsink $errors/udsink/* | xargs)" = '777 777 644' ]
jq -e '.container == "udsink" and (now - .timestamp | fabs) < 600 and (.details | contains("501"))
  and (tostring | contains("s3cret") | not)' $errors/udsink/*.json
