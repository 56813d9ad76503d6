#!/usr/bin/env bash
# example-live's page in headless Chromium, and its stream in curl. Leaves a screenshot.
set -euo pipefail
source .ci/lib.sh
apt_install curl jq
command -v chromedriver >/dev/null || apt_install chromium chromium-driver fonts-dejavu-core
bin=$CARGO_TARGET_DIR/debug
scratch=$(mktemp -d)
clean_up() {
  [ -z "${session:-}" ] || curl -s -X DELETE "$session" >/dev/null || true
  jobs -p | xargs -r kill 2>/dev/null || true
  wait
  rm -rf "$scratch"
}
trap clean_up EXIT

# Repeats a command until it succeeds.
await() {
  for _ in $(seq 600); do
    "$@" >"$scratch/last" 2>&1 && return
    sleep 0.1
  done
  echo "gave up waiting for: $*" >&2
  cat "$scratch/last" "$scratch/sink.log" >&2
  exit 1
}
post() {
  curl -sS --fail-with-body -H 'content-type: application/json' -d "$2" "$1"
}
script() {
  post "$session/execute/sync" "$(jq -n --arg script "$1" '{script: $script, args: []}')" | jq -c .value
}
# Whether the page has this state and these lines, oldest first.
shows() {
  local found
  found=$(script 'return [...document.querySelectorAll("li, #state")].map(e => e.textContent).reverse()')
  echo "$found"
  [ "$found" = "$(jq -nc '$ARGS.positional' --args "${@:2}" "$1")" ]
}
start_sink() {
  LISTEN=$1 OUT_DIR=$scratch/out UDSINK_SOCKET_DIR=$scratch "$bin/example-live" 2>"$scratch/sink.log" &
  sink=$!
  await test -e "$scratch/sinker-server-info"
}
send() {
  "$bin/udsink" run --format records --socket-dir "$scratch" \
    --fallback "OUT_DIR=$scratch/dead $bin/example-dead-letters" >"$scratch/run.log" 2>&1 || { cat "$scratch/run.log" && exit 1; }
}

start_sink 127.0.0.1:0
address=$(sed -n 's|^open http://\(.*\)/$|\1|p' "$scratch/sink.log")
TMPDIR=$scratch chromedriver --port=0 >"$scratch/driver.log" 2>&1 &
await grep 'started successfully' "$scratch/driver.log"
driver=http://127.0.0.1:$(grep -o '[0-9]*' "$scratch/last" | tail -n 1)
# Chromium's sandbox does not start as root. The browser resolves no name, so it talks to the sink alone.
id=$(post "$driver/session" '{"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": [
  "--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=900,560",
  "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]}}}}' | jq -er .value.sessionId)
session=$driver/session/$id

echo "the page shows the messages of its key, as text"
post "$session/url" "{\"url\": \"http://$address/\"}" >/dev/null
await shows connected
script 'document.querySelector("input").value = "eu"; document.querySelector("button").click()' >/dev/null
filtered() { [ "$(script 'return location.search')" = '"?key=eu"' ] && shows connected; }
await filtered
curl -sSN "http://$address/events?key=us" >"$scratch/curl" &
curl=$!
await grep connected "$scratch/curl"
send <examples/live/messages.jsonl
eu=('{"order":1,"cents":450}' $'two lines,\nand a café' "<img src=x onerror=\"document.title='markup'\">")
await shows connected "${eu[@]}"
[ "$(script 'return [document.title, document.images.length]')" = '["Live messages",0]' ]
await grep -x 'data: a shop has opened in Boston' "$scratch/curl"
[ "$(grep -c ^data: "$scratch/curl")" = 1 ]

echo "after a restart it reconnects, owns up to the gap, and catches up"
kill "$sink"
wait "$sink"
wait "$curl"
await shows reconnecting "${eu[@]}"
start_sink "$address"
send <<<'{"keys": ["eu"], "value": "back again"}'
await shows connected "${eu[@]}" "The sink restarted, so messages may be missing here." "back again"
curl -sS "$session/screenshot" | jq -r .value | base64 -d >"$CARGO_TARGET_DIR/example-live.png"
echo "screenshot: $CARGO_TARGET_DIR/example-live.png"
