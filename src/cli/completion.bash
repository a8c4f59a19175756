# bash completion for evloom(1)
# shellcheck shell=bash

_evloom_offer() {
  mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

# The processes that have a session mapped, less the monitors and viewers.
_evloom_pids() {
  local maps pid
  grep -ls ' /memfd:evloom\.' /proc/[0-9]*/maps | while IFS= read -r maps; do
    pid=${maps//[^0-9]/}
    grep -qs '^evloom' "/proc/$pid/comm" || echo "$pid"
  done
}

_evloom_launch() {
  local options='--backend --stall --fail-on-stall --virtual-time --all-clocks --io-wait' i
  options+=' --shuffle --help --'
  [[ $command == trace ]] && options+=' --output'

  # Finds where the program begins, if that is before the cursor.
  for ((i = 2; i < COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
      --) ((++i)) && options= && break ;;
      --backend | --stall | --io-wait | --shuffle | --output | -o)
        [[ ${COMP_WORDS[i + 1]} == = ]] && ((++i))
        ((++i))
        ;;
      -*) ;;
      *) break ;;
    esac
  done

  if ((i > COMP_CWORD)); then
    case $previous in
      --backend) _evloom_offer -W 'epoll io_uring poll select' ;;
      --stall | --io-wait) _evloom_offer -W '1ms 10ms 50ms 100ms 1s' ;;
      --output | -o) compopt -o default 2>/dev/null ;;
    esac
  elif ((i == COMP_CWORD)) && [[ $options && $current == -* ]]; then
    _evloom_offer -W "$options"
  elif declare -F _command_offset >/dev/null; then
    _command_offset "$i"
  elif ((i == COMP_CWORD)); then
    _evloom_offer -c
  else
    compopt -o default 2>/dev/null
  fi
}

_evloom() {
  local command=${COMP_WORDS[1]} current=${COMP_WORDS[COMP_CWORD]}
  local previous=${COMP_WORDS[COMP_CWORD - 1]}
  # Readline makes three words of --backend=poll.
  [[ $current == = ]] && current=
  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
  COMPREPLY=()

  if ((COMP_CWORD == 1)); then
    _evloom_offer -W 'run trace top watchers tasks metrics info --help --version'
    return
  fi
  case $command:$previous:$current in
    run:* | trace:*) _evloom_launch ;;
    top:--interval:* | top:-i:*) _evloom_offer -W '500ms 1s 5s' ;;
    top:*:-*) _evloom_offer -W '--interval --once --json --help' ;;
    watchers:*:-*) _evloom_offer -W '--json --help' ;;
    tasks:*:-*) _evloom_offer -W '--all --json --help' ;;
    metrics:*:-*) _evloom_offer -W --help ;;
    top:* | watchers:* | tasks:* | metrics:*) _evloom_offer -W "$(_evloom_pids)" ;;
    info:*) _evloom_offer -W --help ;;
  esac
}

complete -F _evloom evloom
