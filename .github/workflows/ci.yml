name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.group }}
    strategy:
      fail-fast: false
      matrix:
        group: [quick, compat, servers, images, packages, lint]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # The release guard takes the last release from the history.
          fetch-depth: 0
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
        with:
          key: ${{ matrix.group }}
      - uses: mamba-org/setup-micromamba@v2
      - name: Download Numaflow's schema
        env:
          VERSION: v1.8.3
          SHA256: 2bec8bc238797fa6820f29ff008e6af0b6f657a1c903a2b1ab6c53f1aca5ff20
        run: |
          schema=$RUNNER_TEMP/numaflow.schema.json
          curl --fail --silent --show-error --retry 3 --output "$schema" \
            "https://raw.githubusercontent.com/numaproj/numaflow/$VERSION/api/json-schema/schema.json"
          echo "$SHA256  $schema" | sha256sum --check
          echo "MANIFEST_SCHEMA=$schema" >>"$GITHUB_ENV"
      - run: .ci/run ${{ matrix.group }}
