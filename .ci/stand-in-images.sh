#!/usr/bin/env bash
# Makes base images from Debian's packages and this machine's Rust, so that a Dockerfile builds with
# no image registry. Pass them as BUILD_IMAGE and RUNTIME_IMAGE:
#   udsink-stand-in/rust      this Rust toolchain, a C compiler, and the workspace's crates
#   udsink-stand-in/runtime   the C runtime, and the user 65532
set -euo pipefail
source .ci/lib.sh
suite=trixie
version=13
# The classic builder is on every engine, and sees the images that were imported into it.
export DOCKER_BUILDKIT=0
scratch=$(mktemp -d)
trap 'as_root rm -rf --one-file-system "$scratch"' EXIT

for file in Dockerfile cli/template/Dockerfile; do
  grep -q "^ARG BUILD_IMAGE=.*-$suite$" "$file" && grep -q "^ARG RUNTIME_IMAGE=.*-debian$version:" "$file" ||
    fail "both stages of $file must be on Debian $version, as the stand-ins are"
done

# Another step may be making the same images.
exec 8>"$CARGO_TARGET_DIR/stand-in-images.lock"
flock 8

# Unpacks these Debian packages and what they need into a new directory, $root.
unpack() {
  root=$(mktemp -d -p "$scratch")
  apt_install mmdebstrap debian-archive-keyring
  as_root mmdebstrap --quiet --variant=extract --include="$*" "$suite" "$root"
  as_root chown -R "$(id -u)" "$root"
  rm -rf "${root:?}"/{dev,var,usr/share}
  chmod 755 "$root"
  install -d -m 1777 "$root/tmp"
  ln -sfT usr/bin "$root/bin"
  ln -sfT usr/lib "$root/lib"
  ln -sfT usr/lib64 "$root/lib64"
}

exists() {
  docker image inspect "$1" >/dev/null 2>&1
}

toolchain=udsink-stand-in/toolchain:$(rustc --version | cut -d' ' -f2)-$suite
if ! exists "$toolchain"; then
  unpack coreutils dash findutils gcc libc6-dev
  ln -s gcc "$root/usr/bin/cc"
  tar -c --owner 0 --group 0 -C "$root" . -C "$(rustc --print sysroot)" \
    --transform 's,^\(bin\|lib\),usr/local/\1,S' bin/{cargo,rustc} lib |
    docker import --change 'ENV PATH=/usr/local/bin:/usr/bin' - "$toolchain" >/dev/null
fi

# A layer of its own, which Docker makes again only when there are other crates. The lock is
# cargo's, so that no file is half downloaded.
cargo fetch --locked
cargo_home=${CARGO_HOME:-$HOME/.cargo}
mkdir "$scratch/crates"
flock "$cargo_home/.package-cache" cp -r "$cargo_home"/registry/{cache,index} "$scratch/crates"
docker build -q -t udsink-stand-in/rust -f - "$scratch/crates" >/dev/null <<EOF
FROM $toolchain
ENV CARGO_HOME=/usr/local/cargo CARGO_NET_OFFLINE=true
COPY . /usr/local/cargo/registry
EOF

if ! exists "udsink-stand-in/runtime:$suite"; then
  unpack libc6 libgcc-s1
  echo 'nonroot:x:65532:65532::/home/nonroot:' >"$root/etc/passwd"
  tar -c --owner 0 --group 0 -C "$root" . | docker import - "udsink-stand-in/runtime:$suite" >/dev/null
fi
docker tag "udsink-stand-in/runtime:$suite" udsink-stand-in/runtime
