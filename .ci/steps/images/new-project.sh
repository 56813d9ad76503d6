#!/usr/bin/env bash
# The Dockerfile from `udsink new` makes an image that runs, and passes the suite.
set -euo pipefail
bash .ci/stand-in-images.sh
source .ci/outside.sh

snapshot "$scratch/udsink"
new_project my_sink --sdk-path "$scratch/udsink"

trap 'docker image rm --force udsink-new:{dev,build,base} udsink-checkout >/dev/null; rm -rf "$scratch"' EXIT
# As an image, since only BuildKit has --build-context.
tar -c -C "$scratch/udsink" . | docker import - udsink-checkout >/dev/null
# Optimising would take most of this step's time, and show nothing about the Dockerfile.
printf 'FROM udsink-stand-in/rust\nENV CARGO_PROFILE_RELEASE_OPT_LEVEL=0\n' | docker build -q -t udsink-new:base -
bases=(--build-arg BUILD_IMAGE=udsink-new:base --build-arg RUNTIME_IMAGE=udsink-stand-in/runtime)
# The first stage has a name so that its layers can be removed.
docker build -q --force-rm "${bases[@]}" --target build -t udsink-new:build .
docker build -q --force-rm "${bases[@]}" -t udsink-new:dev .

[ "$(docker image inspect --format '{{.Config.User}}' udsink-new:dev)" = 65532:65532 ]
prints 'stored order 2: "coffee"' udsink run --input sample.jsonl --format records --image udsink-new:dev
udsink check --strict --input sample.jsonl --format records --image udsink-new:dev | tail -n 5
