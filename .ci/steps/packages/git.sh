#!/usr/bin/env bash
# The command installs from a git URL, and a sink can depend on the SDK there.
set -euo pipefail
source .ci/outside.sh

snapshot "$scratch/repository"
cd "$scratch/repository"
git init -q
git add -A
git -c user.name=CI -c user.email= -c commit.gpgsign=false commit -qm Snapshot

cd "$scratch"
cargo install -q --debug --locked --root installed --target-dir built --git "file://$scratch/repository" udsink-cli
PATH=$scratch/installed/bin:$PATH

new_project from-git --sdk-git "file://$scratch/repository"
build_and_check
