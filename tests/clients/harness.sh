# shellcheck shell=bash
# Sourced by every case, after it sets PACKAGES. The case then works in a scratch folder and ends
# with `pass`. Run one as root on Debian 12: cases/NAME LIBDIR
#
# With BACKEND_PROBE set to the library built from backend_probe.c, the programs are asked to use
# io_uring, and the result names the backends that their loops really ran on.
set -Eeuo pipefail
NAME=${0##*/}
if [[ $# != 1 || ! -d $1 ]]; then
  echo "usage: $NAME LIBDIR" >&2
  exit 2
fi
LIBDIR=$(realpath "$1")
PROGRAMS=$(realpath "$(dirname "$0")/../programs")

# The case proper runs under a time limit and, where the kernel allows it, in private network and
# PID namespaces.
if [[ -z ${CLIENT_STAGE-} ]]; then
  # shellcheck disable=SC2086  # A list of words.
  "$PROGRAMS/../../../scripts/lib/need-packages" python3 curl openssl iproute2 procps $PACKAGES
  export CLIENT_STAGE=isolated
  jail=(unshare --net --pid --fork --kill-child --mount-proc)
  "${jail[@]}" true 2>/dev/null || jail=() CLIENT_STAGE=shared
  exec timeout -k 3 "${TIME_LIMIT:-42}" "${jail[@]}" bash "$0" "$LIBDIR" </dev/null
fi

T=$(mktemp -d) PIDS=() RESULT="FAIL $NAME: stopped early"
exec 9>&1
finish() {
  set +e
  trap - ERR EXIT TERM INT
  exec >&9 2>/dev/null
  for p in "${PIDS[@]}"; do kill -KILL -- "-$p" "$p"; done
  [[ $RESULT == PASS* ]] || tail -v -n 8 "$T"/*.log | cat -v | cut -c-200
  cd / && rm -rf "$T"
  RESULT=${RESULT//$'\n'/ }
  echo "${RESULT:0:300} (${SECONDS}s)"
  [[ $RESULT == PASS* ]]
  exit
}
fail() {
  RESULT="FAIL $NAME: $*"
  exit 1
}
pass() {
  RESULT="PASS $NAME: $*"
  if [[ ${BACKEND_PROBE-} ]]; then
    same "backends used" "$(tr -s '\0' ' ' <"$T/backends" | xargs)" "${BACKENDS_USED:-io_uring}"
    RESULT+="; ran on ${BACKENDS_USED:-io_uring}"
  fi
  exit
}
trap finish EXIT
trap 'fail "out of time or interrupted"' TERM INT
trap 'fail "line $LINENO: ${BASH_COMMAND/#return */the program failed}"' ERR

cd "$T"
chmod 755 .
[[ $CLIENT_STAGE == shared ]] || ip link set lo up
export PATH=/usr/sbin:/usr/bin HOME=$T XDG_RUNTIME_DIR=$T XDG_CONFIG_HOME=$T LC_ALL=C.UTF-8
unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY DISPLAY NOTIFY_SOCKET \
  DBUS_SESSION_BUS_ADDRESS
LIB=$(realpath -m "$LIBDIR/libev.so.4")
CANDIDATE=(env --default-signal LD_BIND_NOW=1 "LD_LIBRARY_PATH=$LIBDIR")
if [[ ${BACKEND_PROBE-} ]]; then
  cp "$BACKEND_PROBE" probe.so
  install -m 666 /dev/null backends
  CANDIDATE+=(LIBEV_FLAGS=128 "LD_PRELOAD=$T/probe.so" "BACKEND_RECORD=$T/backends")
fi

# ---- Running programs ----

# spawn LOG CMD...: starts a supporting program in its own process group; sets PID.
spawn() {
  setsid "${@:2}" >>"$1.log" 2>&1 &
  PID=$!
  PIDS+=("$PID")
}
# start LOG CMD...: the same for a program under test; follow it with `mapped`.
start() { spawn "$1" "${CANDIDATE[@]}" "${@:2}"; }
# mapped PID...: each process has the candidate mapped, and no other libev.
mapped() {
  (($#)) || fail "no process to inspect"
  for p; do
    same "libev in process $p" \
      "$(grep -o '/.*' "/proc/$p/maps" | grep -F -e "$LIB" -e /libev.so | sort -u)" "$LIB"
  done
}
# run CMD...: runs a program under test to its end, and checks what the loader picked.
run() {
  local status=0
  rm -f "$T"/loader.*
  timeout -k 1 "${LIMIT:-15}" "${CANDIDATE[@]}" LD_DEBUG=files "LD_DEBUG_OUTPUT=$T/loader" "$@" ||
    status=$?
  same "libev in $1" "$(grep -ho 'calling init: .*/libev\.so.*' "$T"/loader.* | sort -u)" \
    "calling init: $LIBDIR/libev.so.4"
  ((status == 0)) || echo "$1 exited with status $status" >>"$T/run.log"
  return $status
}
gone() { [[ $(ps -o stat= -p "$1") != [^Z]* ]]; }
children() { ps -o pid= --ppid "$1" | xargs; }

# ---- Assertions ----

# same WHAT GOT WANTED; within WHAT GOT LOW HIGH
same() { [[ $2 == "$3" ]] || fail "$1: got '$2', wanted '$3'"; }
within() { (($3 <= $2 && $2 <= $4)) || fail "$1: got $2, wanted $3..$4"; }
# await CMD...: polls until CMD succeeds, for 8 seconds at most.
await() {
  local end=$((SECONDS + 8))
  until "$@" &>/dev/null; do
    ((SECONDS < end)) || fail "never happened: $*"
    sleep 0.05
  done
}
# prints TEXT CMD...: CMD prints exactly TEXT.
prints() { [[ $("${@:2}") == "$1" ]]; }
# ends PID: a started program exits by itself, with status 0.
ends() {
  local status=0
  await gone "$1"
  wait "$1" || status=$?
  same "exit status" $status 0
}
ms() { date +%s%3N; }

# ---- The network ----

listening() { [[ $(ss -Hlntu "sport = :$1") ]]; }
# ports VAR...: stores a distinct unused port, below the ephemeral range, in each variable.
NEXT_PORT=$((12000 + RANDOM % 18000))
ports() {
  for v; do
    while [[ $(ss -Hantu "sport = :$NEXT_PORT") ]]; do ((++NEXT_PORT)); done
    printf -v "$v" %d $((NEXT_PORT++))
  done
}
# certificate NAME: self-signed NAME.key, NAME.crt and NAME.pem (both).
certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
    -subj "/CN=$1" -keyout "$1.key" -out "$1.crt" 2>/dev/null
  cat "$1.key" "$1.crt" >"$1.pem"
}
# site: fills www/ with `big` (8 MB), `medium` (500 kB) and `small` (1 kB).
site() {
  mkdir www
  head -c 8000000 /dev/urandom >www/big
  head -c 500000 /dev/urandom >www/medium
  head -c 1000 /dev/urandom >www/small
}
# peer KIND PORT [ARG...]: starts one of the libev-free servers in peer.py.
peer() {
  spawn "peer-$2" python3 "$PROGRAMS/peer.py" "$@"
  await grep -q ready "peer-$2.log"
}
get() { curl -qfsSk --max-time 10 "$@"; }
# download COUNT FILE BASE_URL [CURL_ARG...]: COUNT parallel copies must equal www/FILE.
download() {
  get --no-progress-meter -Z --parallel-immediate "${@:4}" "$3/$2?[1-$1]" -o 'copy.#1' ||
    fail "download of $3/$2"
  same "intact copies of $2" \
    "$(sha256sum copy.* | grep -c "$(sha256sum <"www/$2" | cut -c-64)")" "$1"
  rm copy.*
}
# hangs_up PORT LOW HIGH: the server drops a client that stalls after one byte, in LOW..HIGH ms.
hangs_up() {
  local t0
  t0=$(ms)
  {
    printf '\0' >&0
    timeout 15 cat &>/dev/null || :
  } <>"/dev/tcp/127.0.0.1/$1"
  within "ms until a stalled client is dropped" $(($(ms) - t0)) "$2" "$3"
}
