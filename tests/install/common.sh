# shellcheck shell=bash
# Sourced by each test, which then works in a scratch folder that holds a copy of consumer/.
set -Eeuo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
cd "$scratch"
cp -r "$checkout/tests/install/consumer" .
unset LD_LIBRARY_PATH CMAKE_BUILD_TYPE
: "${CC:=cc}" "${CXX:=c++}"

fail() {
  echo "FAIL: $*" >&2
  exit 1
}

# copy_sources FOLDER: the working tree, without its history and build folders.
copy_sources() {
  mkdir "$1"
  tar -C "$checkout" --exclude=./.git --exclude='./build*' -c . | tar -C "$1" -x
}

# build_consumer CMAKE_OPTION...: builds consumer/ in out/.
build_consumer() {
  cmake -S consumer -B out "$@"
  cmake --build out
}

# library_of PROGRAM: the libev.so.4 that the loader picks, if it needs one.
library_of() {
  ldd "$1" | sed -n 's/.*libev\.so\.4 => \(.*\) (0x.*/\1/p' | xargs -r -d '\n' realpath
}

# works PROGRAM [FOLDER]: it runs on evloom, loaded from under FOLDER or else linked statically.
works() {
  local output library
  output=$("$1")
  [[ $output == "timer fired on evloom "[0-9]* ]] || fail "$1 printed '$output'"
  library=$(library_of "$1")
  if (($# == 2)); then
    [[ $library == "$2"/* ]] || fail "$1 loads '$library', which is not under $2"
  else
    [[ -z $library ]] || fail "$1 is not static: it loads $library"
  fi
}

# used_headers_from FOLDER: every dependency file names the ev.h under FOLDER, and no other.
used_headers_from() {
  local header
  header=$(grep -rohE --include='*.d' '[^ ]*/ev\.h\b' . | xargs realpath | sort -u)
  [[ $header == "$1/include/ev.h" ]] || fail "compiled with $header"
}
