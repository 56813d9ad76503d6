# Publishes the crates when a tag such as v0.1.0 is pushed.
# The environment `release` must hold the secret CARGO_REGISTRY_TOKEN.
name: Release

on:
  push:
    tags: ['v[0-9]+.*']

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  version:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: The tag is the workspace's version, and the changelog has it
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -F "## [$version]" CHANGELOG.md
      - run: rustup toolchain install stable --profile minimal
      - name: The API has changed no more than the version says
        run: |
          # The first release has no API to keep.
          previous=$(git describe --tags --abbrev=0 --match 'v[0-9]*' HEAD^) || exit 0
          cargo install --locked cargo-semver-checks
          for manifest in {proto,sdk,sdk/core,sdk/telemetry,connectors/*,conformance-tests}/Cargo.toml; do
            # Nor has a crate that is new.
            git cat-file -e "$previous:$manifest" || continue
            cargo semver-checks --all-features --baseline-rev "$previous" --manifest-path "$manifest"
          done

  publish:
    needs: [ci, version]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal
      # Cargo publishes each crate after those that it depends on, and skips the unpublished ones.
      - run: cargo publish --locked --workspace
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
      - name: Announce it with its section of the changelog
        run: |
          awk -v heading="## [${GITHUB_REF_NAME#v}]" '/^## /{on = index($0, heading) == 1; next} on' CHANGELOG.md |
            gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file -
        env:
          GH_TOKEN: ${{ github.token }}
