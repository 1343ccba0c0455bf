# shellcheck shell=bash
# What every task has. A task runs in its own folder, with its settings as variables, and is safe to repeat.
set -Eeuo pipefail
task=$PWD

end_with() {
  trap - ERR
  echo "$2" >&2
  [[ -e $task/reason ]] || tr '\n' ' ' <<<"$2" | sed 's/ $/\n/' >"$task/reason"
  exit "$1"
}

fail() {
  end_with 1 "$1"
}

# For what another attempt would only repeat.
give_up() {
  end_with 3 "$1"
}

trap '((BASH_SUBSHELL > 0)) || fail "line $LINENO of ${BASH_SOURCE[0]##*/} failed"' ERR

# Not the wall clock, which may be set while a task waits.
now() {
  local seconds
  IFS=. read -r seconds _ </proc/uptime
  echo "$seconds"
}

# replace FILE NEW, whole or not at all. The kubelet passes over a name that starts with a dot.
replace() {
  local part=${1%/*}/.${1##*/}.part
  cp --preserve=mode "$2" "$part"
  sync "$part"
  mv -f "$part" "$1"
}

# The line of the log that says what went wrong.
last_error() {
  { grep -i -E '^(error|\s*\[ERROR)' "$task/log" || tail -n 1 "$task/log"; } | tail -n 2 | cut -c 1-300
}
