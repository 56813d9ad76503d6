#!/usr/bin/env bash
# Lints the GitHub workflows, with the scripts in them.
set -euo pipefail

tools=$CARGO_TARGET_DIR/actionlint
[ -x "$tools/bin/actionlint" ] || micromamba create -y -q -p "$tools" -c conda-forge actionlint shellcheck
PATH=$tools/bin:$PATH actionlint .github/workflows/*.yml

# GitHub runs every group.
diff <(sed -n 's/^ *group: \[\(.*\)\]/\1/p' .github/workflows/ci.yml | tr -s ', ' '\n' | sort) <(ls .ci/steps)
