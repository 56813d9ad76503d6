#!/usr/bin/env bash
# Makes base images from this machine's own files, so that a Dockerfile builds with no registry:
#   udsink-stand-in/rust      this Rust toolchain, a linker, and the crates that cargo has fetched
#   udsink-stand-in/runtime   the C runtime, and the user 65532
# Call it after `cargo fetch`, and pass them as BUILD_IMAGE and RUNTIME_IMAGE. It needs Debian or
# Ubuntu. There is no C compiler, so the examples that bundle SQLite need the real base image.
set -euo pipefail
# The classic builder is on every engine, and sees the images that were imported into it.
export DOCKER_BUILDKIT=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Makes an empty file system in $root.
new_root() {
  root=$scratch/$1
  mkdir -p "$root"/{etc,usr/{bin,lib,lib64}}
  mkdir -m 1777 "$root/tmp"
  ln -s usr/bin usr/lib usr/lib64 "$root"
}

# The shared libraries that these programs load.
libraries() {
  ldd "$@" 2>/dev/null | grep -o '[[:space:]]/[^ ]*' | tr -d '[:blank:]' | sort -u
}

# Copies each file that stdin names to the same place in $root.
add() {
  while read -r file; do
    if [ -f "$file" ]; then install -D "$file" "$root$file"; fi
  done
}

exists() {
  docker image inspect "$1" >/dev/null 2>&1
}

sysroot=$(rustc --print sysroot)
toolchain=udsink-stand-in/toolchain:$(rustc --version | cut -d' ' -f2)
if ! exists "$toolchain"; then
  new_root toolchain
  programs=(/usr/bin/{cc,cp,find,ld,mkdir,rm,sh,touch} "$(cc -print-prog-name=collect2)")
  programs+=("$(cc -print-prog-name=lto-wrapper)")
  {
    printf '%s\n' "${programs[@]}" "$(cc -print-file-name=liblto_plugin.so)"
    libraries "${programs[@]}" "$sysroot"/bin/{cargo,rustc} | grep -v "^$sysroot"
    dpkg -L libc6 libc6-dev libgcc-s1 "libgcc-$(cc -dumpversion)-dev" |
      grep -E '\.(a|o|so[.0-9]*)$' | grep -vE 'gconv|san[._]'
  } | add
  tar -c -C "$root" . -C "$sysroot" --transform 's,^\(bin\|lib\),usr/local/\1,S' bin/{cargo,rustc} lib |
    docker import --change 'ENV PATH=/usr/local/bin:/usr/bin' - "$toolchain" >/dev/null
fi

# A layer of its own, which Docker makes again only when there are other crates.
mkdir "$scratch/crates"
cp -r "${CARGO_HOME:-$HOME/.cargo}"/registry/{cache,index} "$scratch/crates"
docker build -q -t udsink-stand-in/rust -f - "$scratch/crates" >/dev/null <<EOF
FROM $toolchain
ENV CARGO_HOME=/usr/local/cargo CARGO_NET_OFFLINE=true
COPY . /usr/local/cargo/registry
EOF

if ! exists udsink-stand-in/runtime; then
  new_root runtime
  libraries "$sysroot/bin/cargo" | add
  echo 'nonroot:x:65532:65532::/home/nonroot:' >"$root/etc/passwd"
  tar -c -C "$root" --owner 0 --group 0 . | docker import - udsink-stand-in/runtime >/dev/null
fi
