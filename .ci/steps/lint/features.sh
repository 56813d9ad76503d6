#!/usr/bin/env bash
# Each feature builds alone, and the default build has no more crates than the official SDK's.
set -euo pipefail
source .ci/outside.sh

for dir in proto sdk; do
  features=$(sed -n '/^\[features\]/,/^\[/ s/^\([a-z0-9_-]*\) = .*/\1/p' $dir/Cargo.toml)
  [ -n "$features" ]
  for feature in "" $features; do
    echo "$dir: ${feature:-no features}"
    cargo clippy -q --target-dir "$CARGO_BUILD_BUILD_DIR" --manifest-path $dir/Cargo.toml --no-default-features --features "$feature" -- -D warnings
  done
done

# Counts the crates that one dependency adds to an empty project, build dependencies and macros too.
crates() {
  cargo new -q --vcs none "$scratch/$1"
  cp "$2" "$scratch/$1"
  echo "$3" >>"$scratch/$1/Cargo.toml"
  cargo tree -q --manifest-path "$scratch/$1/Cargo.toml" --edges normal,build --prefix none |
    tail -n +2 | cut -d ' ' -f 1,2 | sort -u | wc -l
}
ours=$(crates ours Cargo.lock "udsink.path = '$checkout/sdk'")
theirs=$(crates theirs dev/compat/Cargo.lock "$(grep '^numaflow = ' dev/compat/official/Cargo.toml)")
echo "crates in the default build: udsink $ours, numaflow $theirs"
[ "$ours" -gt 0 ] && [ "$ours" -le "$theirs" ]
