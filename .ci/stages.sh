# shellcheck shell=bash
# What .ci/run and .ci/thorough share. Each defines its stage_NAME functions and calls run_stages.
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib/common.sh"

# shellcheck disable=SC2034  # The stages use them.
use_clang=(-DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++)

# build NAME PRESET [CMAKE_OPTION...]: builds a variation of the preset in build/NAME.
build() {
  need build test
  cmake --preset "$2" -B "build/$1" --log-level=WARNING -DEVLOOM_WERROR=ON "${@:3}"
  cmake --build "build/$1"
}

# sanitized NAME PRESET [CMAKE_OPTION...]: line tables are enough for a report, and build faster.
sanitized() {
  need sanitizers
  build "$1" "$2" -DCMAKE_{C,CXX}_FLAGS_DEBUG=-g1 "${@:3}"
}

# run_tests NAME [CTEST_OPTION...]
run_tests() { ctest --test-dir "build/$1" --output-on-failure --no-tests=error "${@:2}"; }

# folders_with WORD: the folders of tests/ whose build files have that word, as a CMake list.
folders_with() {
  grep -rlw --include=CMakeLists.txt "$1" tests/*/ | cut -d/ -f2 | sort -u | paste -sd';'
}

# logged FILE COMMAND...
logged() { "${@:2}" 2>&1 | tee "$1"; }

# results FILE PATTERN: how many of ctest's lines in the file report such a result.
results() { grep -acE "Test +#[0-9]+: .*($2) " "$1" || :; }

clock() { printf '%d:%02d' $(($1 / 60)) $(($1 % 60)); }

# run_stages STAGE...: a stage that fails does not stop the later ones. The last line counts
# ctest's tests, and as one more each stage that has none or that fails outside them.
run_stages() {
  local stage log began result good bad summary=() passed=0 failed=0 skipped=0
  for stage; do
    declare -F "stage_$stage" >/dev/null || refuse "There is no stage named '$stage'."
  done
  mkdir -p build/logs
  for stage; do
    echo "==== $stage"
    log=build/logs/$stage.log began=$SECONDS result=ok
    attempt logged "$log" "stage_$stage"
    good=$(results "$log" ' Passed')
    bad=$(results "$log" '\*\*\*(Failed|Timeout|Exception:)')
    skipped=$((skipped + $(results "$log" '\*\*\*(Skipped|Not Run \(Disabled\))')))
    if ((status == 0)); then good=$((good ? good : 1)); else bad=$((bad ? bad : 1)) result=FAILED; fi
    passed=$((passed + good)) failed=$((failed + bad))
    summary+=("$(printf '%-10s %6s  %s' "$stage" "$(clock $((SECONDS - began)))" $result)")
    echo "==== ${summary[-1]}"
    if declare -F "after_$stage" >/dev/null; then "after_$stage"; fi
  done
  printf '%s\n' "" "${summary[@]}"
  printf '%-10s %6s\n' total "$(clock $SECONDS)"
  ((skipped == 0)) || echo "$skipped skipped"
  echo "$passed passed, $failed failed"
  ((failed == 0))
}
