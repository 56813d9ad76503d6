#!/usr/bin/env bash
# Every link in a Markdown file leads to a file, and to a heading in it. Links to the web are not tried.
set -euo pipefail
source .ci/lib.sh

tools=$CARGO_TARGET_DIR/links
[ -x "$tools/bin/lychee" ] || micromamba create -y -q -p "$tools" -c conda-forge lychee=0.23
check() { "$tools/bin/lychee" --offline --include-fragments --no-progress "$@"; }

mapfile -t pages < <(project_files '*.md')
check "${pages[@]}"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
printf '# Here\n[a link](page.md#gone)\n' >"$scratch/page.md"
refuses 'Cannot find fragment' check "$scratch/page.md"
