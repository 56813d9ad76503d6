#!/usr/bin/env bash
# The real Dockerfile makes a small image that passes the suite, and `--image` acts as a pod does.
set -euo pipefail
source .ci/lib.sh
udsink=$CARGO_TARGET_DIR/debug/udsink
scratch=$(mktemp -d)
image=udsink-ci/example-log:$$
trap 'docker rmi --force --no-prune "$image" "$image-deaf" >/dev/null 2>&1; rm -rf "$scratch"' EXIT

# Builds the copy of the checkout. The classic builder is on every engine, and says what it reused.
build() {
  DOCKER_BUILDKIT=0 docker build -t "$image" --build-arg EXAMPLE=log \
    --build-arg BUILD_IMAGE=udsink-stand-in/rust --build-arg RUNTIME_IMAGE=udsink-stand-in/runtime \
    "$scratch/checkout" >"$scratch/build.log" 2>&1 || fail "$(tail -n 40 "$scratch/build.log")"
}

containers() {
  docker ps --all --quiet --filter label=udsink --filter "ancestor=$1"
}

bash .ci/stand-in-images.sh
mkdir "$scratch/checkout"
git ls-files -z --cached --others --exclude-standard |
  tar -c --null --ignore-failed-read -T - | tar -x -C "$scratch/checkout"
build

size=$(docker image inspect --format '{{.Size}}' "$image")
base=$(docker image inspect --format '{{.Size}}' udsink-stand-in/runtime)
echo "example-log adds $((size - base)) bytes to its base image of $base"
# Of the 40 MB, this leaves 35 to the real base image.
((size - base < 5000000 && size < 40000000)) || fail "the image is too large"
[ "$(docker image inspect --format '{{.Config.User}}' "$image")" = 65532:65532 ] || fail "it runs as root"

"$udsink" check --strict --roles primary,fallback,on-success --image "$image"
printf 'first\nsecond\n' | "$udsink" run --results "$scratch/results" --image "$image" | tee "$scratch/out"
grep -q second "$scratch/out" || fail "the sink's output is missing"
[ "$(grep -c '"success"' "$scratch/results")" = 2 ] || fail "the messages were not settled"
"$udsink" bench --rounds 1 --duration 200ms --warm-up 0 --image "$image"
[ -z "$(containers "$image")" ] || fail "a container was left"

echo "A change to the code builds no dependency again"
echo "// $RANDOM" >>"$scratch/checkout/examples/log/src/main.rs"
build
grep -q ' example-log v' "$scratch/build.log" || fail "the change was not built"
if grep ' tokio v' "$scratch/build.log"; then fail "the dependencies were built again"; fi

echo "A shell as PID 1, which keeps SIGTERM from the sink, is caught"
docker build -q -t "$image-deaf" - >/dev/null <<EOF
FROM $image AS sink
FROM udsink-stand-in/rust
COPY --from=sink /sink /sink
ENTRYPOINT ["sh", "-c", "test \"\$GIVEN\" = 'a b' && /sink; true"]
EOF
deaf=(check --env 'GIVEN=a b' --only stop/exit-status --strict --image "$image-deaf")
"$udsink" "${deaf[@]}" --timeout 10s >"$scratch/out" && fail "it passed"
grep -q 'waiting for the sink to exit' "$scratch/out" || fail "$(cat "$scratch/out")"

echo "Nothing is left after a signal"
"$udsink" "${deaf[@]}" --timeout 10m >/dev/null &
until docker ps --quiet --filter "ancestor=$image-deaf" | grep -q .; do
  kill -0 $!
  sleep 0.1
done
kill -TERM $!
wait $! && fail "it passed"
[ -z "$(containers "$image-deaf")" ] || fail "a container was left"
