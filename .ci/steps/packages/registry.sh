#!/usr/bin/env bash
# The packages hold what they need and no more, and work with nothing from the checkout.
set -euo pipefail
source .ci/outside.sh

use_packages
for crate in $(published_crates); do
  cd "$scratch/$crate"
  case $crate in
    udsink-proto) own=proto ;;
    udsink-cli) own=template ;;
    *) own= ;;
  esac
  diff <(printf '%s\n' Cargo.{lock,toml,toml.orig} LICENSE-{APACHE,MIT} README.md src $own | sort) <(printf '%s\n' * | sort)
  cmp LICENSE-MIT "$checkout/LICENSE-MIT"
  for key in description license readme rust-version keywords categories; do
    grep -q "^$key = " Cargo.toml || { echo "$crate has no $key" >&2; exit 1; }
  done
done

# The command builds the core. This adds every connector, and the features that it leaves off.
for crate in udsink-proto udsink; do
  (cd "$scratch/$crate" && cargo check -q --all-features)
done
cd "$scratch"
cargo install -q --debug --root installed --path udsink-cli
PATH=$scratch/installed/bin:$PATH

new_project from-packages
build_and_check
cargo package -q
tar -tf target/package/from-packages-0.1.0.crate from-packages-0.1.0/src/{lib,main}.rs
