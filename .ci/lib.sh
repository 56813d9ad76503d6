# shellcheck shell=bash
# What the steps share. Two steps may run at once, so whatever installs takes a lock.

# Ends the step with a message.
fail() {
  echo "$*" >&2
  exit 1
}

# Runs a command as root.
as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Runs a command while no other step runs one under the lock that is named first.
alone() {
  (
    flock 9
    "${@:2}" 9>&-
  ) 9>"${CARGO_TARGET_DIR:-$CARGO_BUILD_BUILD_DIR}/$1.lock"
}

# Installs those of the Debian packages that are missing.
apt_install() {
  [ "$(dpkg-query -W -f '${Status}\n' "$@" 2>&1 | sort -u)" = 'install ok installed' ] && return
  alone apt as_root apt-get update -qq
  alone apt as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# Installs Python packages, given as to `pip install`, in the virtual environment that comes first.
pip_install() {
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
  alone pip python3 -m venv "$1"
  alone pip "$1/bin/pip" install -q --disable-pip-version-check "${@:2}"
}

# The files that git has or would take, and that match these patterns.
project_files() {
  git ls-files --cached --others --exclude-standard "$@" | grep -vxFf <(git ls-files --deleted)
}

# The names of the crates that are published.
published_crates() {
  cargo metadata --no-deps --format-version=1 | python3 -c '
import json, sys
for package in json.load(sys.stdin)["packages"]:
    if package["publish"] != []:
        print(package["name"])'
}

# Runs a command that must fail, and print the text that comes first.
refuses() {
  local output
  if output=$("${@:2}" 2>&1) || [[ $output != *"$1"* ]]; then
    fail "$output"$'\n'"expected a failure with \"$1\" from: ${*:2}"
  fi
}
