#!/usr/bin/env bash
# A sink under a real Prometheus and a real OpenTelemetry receiver, and the manual's alerts under promtool.
set -euo pipefail
source .ci/lib.sh

apt_install prometheus openssl tmux
# Newer releases package it apart.
command -v promtool >/dev/null || apt_install promtool
tools=$CARGO_TARGET_DIR/otel-tui
[ -x "$tools/bin/otel-tui" ] || micromamba create -y -q -p "$tools" -c conda-forge otel-tui=0.7.1
PATH=$PATH:$tools/bin cargo test --workspace --all-features --test operating -- --ignored real::
