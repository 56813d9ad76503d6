#!/usr/bin/env bash
# Runs the commands of docs/dead-letters.md as they stand: divert, count, read and replay. Then checks
# which mounts the sink accepts in a pod.
set -euo pipefail
source .ci/lib.sh
apt_install jq
scratch=$(mktemp -d)
trap 'as_root rm -rf "$scratch"' EXIT
ln -s "$PWD/examples" "$scratch"
ln -s "$(realpath "$CARGO_TARGET_DIR")" "$scratch/target"
# shellcheck disable=SC2016
sed -n '/^```sh$/,/^```$/{/^```/!p}' docs/dead-letters.md >"$scratch/commands"
cd "$scratch"

PATH=$scratch/target/debug:$PATH bash -euo pipefail commands | tee printed
grep -qx ' *1 invalid_json' printed
grep -q '^{"error":"the value is not a JSON object.*"value":"not JSON"}$' printed
diff <(tail -n 1 out/eu/tea.csv) <(echo ',,not JSON,')
[ -z "$(ls dead)" ] || fail "the replay left new dead letters"

echo "in a pod, the sink starts on a mounted volume, and on nothing else"
mkdir claim mounted empty kubernetes.io~empty-dir{,/scratch}
in_pod() {
  # shellcheck disable=SC2016
  as_root unshare --mount sh -c 'mount --bind claim mounted && mount --bind kubernetes.io~empty-dir/scratch empty &&
    exec "$@"' sh target/debug/udsink run --input examples/dead-letters/messages.jsonl --format records -- \
    env -u UDSINK_ALLOW_EPHEMERAL_STORAGE KUBERNETES_SERVICE_HOST=unused NUMAFLOW_POD=pod OUT_DIR="$1" \
    target/debug/example-dead-letters
}
refuses "is on an emptyDir" in_pod empty/letters
if [ "$(stat -fc %T .)" = tmpfs ]; then
  echo "SKIPPED: no volume was accepted, because the temporary directory is in memory"
else
  in_pod mounted
  [ -s claim/local.0.jsonl ]
fi
