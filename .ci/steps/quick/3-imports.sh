#!/usr/bin/env bash
# No two files of a crate import each other, and the core's folders import one way.
set -euo pipefail
source .ci/outside.sh

mapfile -t roots < <(project_files '*/lib.rs' '*/main.rs' ':!cli/template')
python3 .ci/tools/imports.py "${roots[@]}"

# Fails unless the check says the last argument, once a file of the core has gained a line.
caught() {
  rm -rf "$scratch/core"
  cp -r sdk/core "$scratch"
  echo "$2" >>"$scratch/core/src/$1"
  refuses "$3" python3 .ci/tools/imports.py "$scratch/core/src/lib.rs"
}
caught error/poison.rs 'use crate::{OnPoison as _};' 'import each other'
caught outcome/response.rs 'fn f() { crate::Server::new(()); }' 'outcome may not depend on server'
