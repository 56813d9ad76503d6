# shellcheck shell=bash
# For the steps that work as a user does, outside the checkout: in $scratch, which is removed.

source .ci/lib.sh
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
PATH=$CARGO_TARGET_DIR/debug:$PATH
# Dependencies are shared with the workspace's build. Binaries are not, since `cargo install`
# would take the workspace's away.
export CARGO_BUILD_BUILD_DIR=${CARGO_BUILD_BUILD_DIR:-$CARGO_TARGET_DIR}
unset CARGO_TARGET_DIR

# Runs a command, and fails unless it succeeds and prints the text that comes first.
prints() {
  local output status=0
  output=$("${@:2}" 2>&1) || status=$?
  [ $status = 0 ] && [[ $output == *"$1"* ]] && return
  printf '%s\nexpected "%s" and status 0, not %s, from: %s\n' "$output" "$1" $status "${*:2}" >&2
  return 1
}

# Copies the files that git has or would take, as they are now, to a new directory.
snapshot() {
  mkdir "$1"
  git -C "$checkout" ls-files -z --cached --others --exclude-standard |
    tar -c -C "$checkout" --null --ignore-failed-read -T - | tar -xm -C "$1"
}

# Makes a project with the `udsink` on the PATH, and enters it. It starts from our locked versions.
new_project() {
  udsink new "$scratch/$1" "${@:2}"
  cd "$scratch/$1" || return
  cp "$checkout/Cargo.lock" .
}

# Builds the project here, and runs the conformance suite on it.
build_and_check() {
  cargo build -q
  udsink check --strict --input sample.jsonl --format records -- "target/debug/${PWD##*/}" | tail -n 5
}

# Packages the published crates, and unpacks them where they stand in for the registry's.
use_packages() {
  local crates crate
  mapfile -t crates < <(cd "$checkout" && published_crates)
  (cd "$checkout" && cargo package -q --no-verify --allow-dirty --target-dir "$scratch/packaged" "${crates[@]/#/--package=}")
  mkdir "$scratch/.cargo"
  echo '[patch.crates-io]' >"$scratch/.cargo/config.toml"
  for crate in "${crates[@]}"; do
    mkdir "$scratch/$crate"
    tar -xzmf "$scratch/packaged/package/$crate"-[0-9]*.crate -C "$scratch/$crate" --strip-components=1
    [ "$crate" = udsink-cli ] || echo "$crate.path = \"$crate\"" >>"$scratch/.cargo/config.toml"
  done
}
