#!/usr/bin/env bash
# What was written against the last release still builds and runs: its examples, its manual, its
# rustdoc's examples, its tests and its `udsink new` template, on today's crates and command.
set -euo pipefail
source .ci/outside.sh
release=a8bd66d
udsink=$(command -v udsink)

git cat-file -e "$release^{commit}" || fail "this needs the history: git fetch --unshallow"

# Unpacks the release into a new directory, with manifests that point at the given checkout.
unpack() {
  mkdir "$1"
  git -C "$checkout" archive $release | tar -xm -C "$1"
  python3 "$checkout/.ci/tools/generate.py" release "$1" "$2"
  cd "$1"
}

echo "The release's tests and examples"
unpack "$scratch/release" "$checkout"
# They look for binaries beside the test's own, where they would find today's examples.
grep -q 'profile.join(name)' testkit/src/lib.rs
sed -i "s|profile.join(name)|{ let _ = profile; PathBuf::from(\"$PWD/target/debug\").join(name) }|" testkit/src/lib.rs
mkdir -p target/debug
ln -s "$udsink" target/debug
mapfile -t left_out < <(sed -n 's/^[^#]/--skip=&/p' "$checkout/.ci/steps/compat/release.left-out")
export CARGO_BIN_EXE_udsink=$udsink
cargo build -q --workspace --all-features --bins --tests
cargo test --workspace --all-features --no-fail-fast -- --exact "${left_out[@]}"
apt_install postgresql
PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH \
  cargo test --workspace --all-features --test postgres -- --ignored --exact "${left_out[@]}"

echo "The release's template"
mkdir -p "$scratch/released/src"
cd "$scratch/released"
template() {
  sed -e 's/{{\(name\|library\)}}/released/; s/{{rust_version}}/1.88/' \
    -e "s|{{dependency}}|{ path = '$checkout/sdk' }|" "$scratch/release/cli/template/$1" >"$2"
}
template Cargo.toml.in Cargo.toml
template lib.rs src/lib.rs
template main.rs src/main.rs
template sample.jsonl sample.jsonl
cp "$checkout/Cargo.lock" .
prints '1 passed' cargo test
prints 'stored order 2: "coffee"' udsink run --input sample.jsonl --format records -- cargo run
build_and_check

echo "A renamed method is caught"
snapshot "$scratch/renamed"
find "$scratch/renamed/sdk/src" -name '*.rs' -exec sed -i 's/with_minimum_numaflow_version/renamed/g' {} +
unpack "$scratch/broken" "$scratch/renamed"
refuses 'no method named `with_minimum_numaflow_version`' cargo check -q --workspace --all-features --bins
