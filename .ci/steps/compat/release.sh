#!/usr/bin/env bash
# The programs that the last release showed its users still build and run, on today's crates and
# command: those of its manual, its rustdoc, its examples and its `udsink new` template.
set -euo pipefail
source .ci/outside.sh
release=9b7e822
# Its doctests, and the tests of the template and of the guide to connectors.
programs=131
apt_install jq postgresql

git cat-file -e "$release^{commit}" || fail "this needs the history: git fetch --unshallow"
git archive $release | tar -xm -C "$scratch"
cd "$scratch"

mkdir -p template/src
for file in Cargo.toml.in:Cargo.toml lib.rs:src/lib.rs main.rs:src/main.rs sample.jsonl:sample.jsonl; do
  sed -e 's/{{\(name\|library\)}}/template/; s/{{rust_version}}/1.88/' \
    -e "s|{{dependency}}|path = '$checkout/sdk'|" "cli/template/${file%:*}" >"template/${file#*:}"
done

# Makes one of the changelog's upgrade steps: a sed script, which must change each of the files.
upgrade() {
  for file in "${@:2}"; do
    sed -E -i.before "$1" "$file"
    ! cmp -s "$file" "$file.before" || fail "$file does not need this upgrade step: $1"
  done
}

# `OnPoison::classify` and `convert` are `Diverter`'s.
upgrade 's/OnPoison::Fallback\.(classify|convert)/udsink::connector::Diverter::new("sink", OnPoison::Fallback).\1/' \
  sdk/src/error/on_poison.rs
# With no other traffic, `poison_after` needs a minute, and so several of the engine's tries.
upgrade 's/let outcomes = testing::send\(&sink, (.*)\)\.await;/let ends = testing::Engine::new(sink).retries(10).run(\1).await;/
  s/assert_eq!\(outcomes\.types\(\), .*/assert_eq!(ends[1].fate, testing::Fate::Fallback);/' sdk/src/delivery/retry.rs
# Windows have a backoff of their own.
upgrade '/let retry = /d; s/Retry, //; s/\.retry\(retry\)/.backoff(Duration::from_secs(1), Duration::from_secs(30))/' \
  examples/parquet/src/main.rs

# The tutorial starts from the template, and gives the sink a path.
mkdir -p shop-sink/src
sed 's/template::sink()/shop_sink::sink(env::var_os("OUT_DIR").ok_or("set OUT_DIR")?.into())/' \
  template/src/main.rs >shop-sink/src/main.rs

python3 "$checkout/.ci/tools/generate.py" . "$checkout"
# With the release's own crates gone, nothing can be built against them.
rm -r {sdk,proto,conformance-tests,cli}/src

echo "The manual, the rustdoc and the template's test"
cargo build -q --workspace --all-features --bins
cargo test --workspace --all-features --no-fail-fast 2>&1 | tee tested
passed=$(grep -c '\.\.\. ok$' tested)
[ "$passed" = "$programs" ] || fail "$passed programs passed, and the release has $programs"

# Sends a sample to a sink, and compares each message's status. More arguments wrap the command.
sends() {
  local sink=$scratch/target/debug/$1 out=$scratch/out/$1
  echo "$1"
  OUT_DIR=$out STATE_DIR=$out.state "${@:4}" udsink run --input "$2" --format records --results results \
    --fallback "OUT_DIR=$out.dead $scratch/target/debug/example-dead-letters" \
    --on-success "$scratch/target/debug/example-log" -- "$sink" >printed 2>&1 || fail "$(<printed)"
  diff <(echo "$3") <(jq -r .status results | xargs) || fail "$(<printed)"
}
# Fails unless the files, or those in the folders, have the text that comes first.
holds() {
  grep -rqF "$@" || fail "no \"$1\" in ${*:2}"
}
ok=success bad=fallback told=on_success
http=(python3 "$checkout/.ci/tools/http_destination.py")

mkdir out
sends template template/sample.jsonl "$ok $ok $bad"
holds 'stored order 2: "coffee"' printed
sends shop-sink template/sample.jsonl "$ok $ok $bad"
holds 'order 2: "coffee"' out/shop-sink
cd examples
sends example-blackhole log/messages.jsonl "$ok $ok $ok"
sends example-log log/messages.jsonl "$ok $ok $ok"
sends example-on-success on-success/orders.jsonl "$told $told $ok $told $bad"
sends example-workers workers/readings.jsonl "$ok $ok $ok $ok $ok $bad $bad"
sends example-csv csv/sales.jsonl "$ok $ok $ok $ok $ok $bad"
sends example-dead-letters dead-letters/messages.jsonl "$ok $ok $ok"
sends example-digest digest/updates.jsonl "$ok $ok $ok" env FLUSH_ON_STOP=true
sends example-live live/messages.jsonl "$ok $ok $ok $bad $ok" env LISTEN=127.0.0.1:0
sends example-webhook webhook/events.jsonl "$ok $ok $ok" "${http[@]}"
sends example-bulk bulk/documents.jsonl "$ok $ok $ok" "${http[@]}"
sends example-cdc cdc/changes.jsonl "$ok $ok $ok $ok $ok" "${http[@]}"
# shellcheck disable=SC2016
sends example-postgres postgres/orders.jsonl "$told $bad $bad $told $told $bad" pg_virtualenv -t \
  sh -c 'DATABASE_URL=postgres://$PGUSER:$PGPASSWORD@127.0.0.1:$PGPORT/postgres exec "$@"' sh

# A workspace of its own, which shares its dependencies with the step servers/parquet.
(
  cd parquet
  rm -r tests
  sed -i "s|\"\.\./\.\./|\"$checkout/|" Cargo.toml
  cp "$checkout/examples/parquet/Cargo.lock" .
  cargo build -q --bins --tests --target-dir "$scratch/target"
)
mkdir "$scratch/objects"
sends example-parquet parquet/clicks.jsonl "$ok $ok $ok $ok $ok" env "OBJECT_URL=file://$scratch/objects"
holds PAR1 "$scratch/objects"

echo "A method that today's SDK lacks is caught"
sed -i 's/\.start()/.removed()/' blackhole/src/main.rs
refuses 'no method named `removed`' cargo build -q --workspace --all-features --bins
