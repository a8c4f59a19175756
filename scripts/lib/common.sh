# shellcheck shell=bash
# Sourced by the scripts. Stops at the first error and moves to the top of the checkout.
set -euo pipefail
script=$(cd "$(dirname "$0")" && pwd)/${0##*/}
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Ninja's default of two jobs more than there are cores only costs memory.
cores=$(getconf _NPROCESSORS_ONLN)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}
export CTEST_PARALLEL_LEVEL=${CTEST_PARALLEL_LEVEL:-$cores}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$script"; }

# refuse MESSAGE: ends the script over a mistake in its arguments.
refuse() {
  printf '%s\n\n' "$1" >&2
  usage >&2
  exit 2
}

# packages_for GROUP...: prints those groups of scripts/lib/packages.txt.
packages_for() {
  awk -v groups=" $* " 'index(groups, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
    scripts/lib/packages.txt
  # These two groups are listed beside the code that uses them.
  if [[ " $* " == *" clients "* ]]; then
    sed -n 's/^PACKAGES="\(.*\)"$/\1/p' tests/clients/cases/*
  fi
  if [[ " $* " == *" bench "* ]]; then sed 's/#.*//' bench/*/packages.txt; fi
}

# need GROUP...: installs what is missing from those groups.
need() {
  # shellcheck disable=SC2046  # Not xargs, which would take the terminal away from sudo.
  scripts/lib/need-packages $(packages_for "$@" | xargs -n 1 | sort -u)
}

# attempt COMMAND...: stops the command at its first error, and leaves its status in $status.
# `command || ...` would not do, because `set -e` has no effect inside a condition.
attempt() {
  set +e
  (
    set -e
    "$@"
  )
  # shellcheck disable=SC2034  # The caller reads it.
  status=$?
  set -e
}

if [[ ${1-} == -h || ${1-} == --help ]]; then
  usage
  exit
fi
