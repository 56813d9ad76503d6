#!/usr/bin/env bash
# Follows docs/tutorial.md, by its own commands: from `udsink new` to an image that has passed
# `check` and `verify`.
set -euo pipefail
bash .ci/stand-in-images.sh
source .ci/outside.sh
apt_install jq
printed=$scratch/printed
# A block that fails ends the script while its output is still redirected.
exec 3>&1

finish() {
  [ $? = 0 ] || tail -n 60 "$printed" >&3
  command docker image rm --force udsink-tutorial:{dev,build,base} udsink-checkout >/dev/null 2>&1
  rm -rf "$scratch"
}
trap finish EXIT

# The project starts from our locked versions. The image gets a name that is nobody's own.
udsink() {
  command udsink "${@/#shop-sink:dev/udsink-tutorial:dev}"
  [ "$1" != new ] || cp "$checkout/Cargo.lock" "$2"
}

# Builds on the stand-in images, with the classic builder.
docker() {
  [ "$*" = 'build --build-context udsink-checkout=../udsink -t shop-sink:dev .' ] ||
    fail "there is no stand-in for: docker $*"
  # As an image, since only BuildKit has --build-context.
  tar -c -C ../udsink . | command docker import - udsink-checkout
  # Optimising would take most of this step's time, and show nothing about the Dockerfile.
  printf 'FROM udsink-stand-in/rust\nENV CARGO_PROFILE_RELEASE_OPT_LEVEL=0\n' |
    command docker build -q -t udsink-tutorial:base -
  local bases=(--build-arg BUILD_IMAGE=udsink-tutorial:base --build-arg RUNTIME_IMAGE=udsink-stand-in/runtime)
  # The first stage has a name so that its layers can be removed.
  command docker build -q --force-rm "${bases[@]}" --target build -t udsink-tutorial:build .
  command docker build -q --force-rm "${bases[@]}" -t udsink-tutorial:dev .
}

snapshot "$scratch/udsink"
python3 .ci/tools/tutorial.py docs/tutorial.md >"$scratch/tutorial.sh"
cd "$scratch"
# shellcheck source=/dev/null
source ./tutorial.sh
: >"$printed"
[ "$(command docker image inspect --format '{{.Config.User}}' udsink-tutorial:dev)" = 65532:65532 ]
cargo fmt --check -p shop-sink

echo "The project as \`udsink new\` writes it is tidy, and can be packaged"
cd "$scratch"
udsink new my_sink
cd my_sink
cargo fmt --check -p my_sink
cargo clippy -q --all-targets -- -D warnings
# packages/registry builds such a package. The SDK is not on the registry, so its checkout stands in.
cargo package -q --no-verify --config "patch.crates-io.udsink.path = '$checkout/sdk'"

echo "It still compiles once the sink takes an argument and its handler uses a client"
sed -i -e 's/pub fn sink()\(.*\)/pub fn sink(url: \&str)\1\nlet client = url.to_owned();/' \
  -e 's/store(&orders).await?;/& println!("{client}");/' src/lib.rs
sed -i 's/my_sink::sink()/my_sink::sink(\&env::var("URL")?)/' src/main.rs
grep -q 'println!("{client}")' src/lib.rs
cargo clippy -q -- -D warnings
