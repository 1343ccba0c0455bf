# shellcheck shell=sh
# What every script of the installer starts with.

WORK=/run/metalman
# shellcheck disable=SC2034 # for the scripts that read this one
MIB=1048576
export LC_ALL=C

say() {
  printf 'metalman: %s\n' "$*"
  { printf '%s\n' "$*" >>"$WORK/log"; } 2>/dev/null || :
}

# Names the work that begins, for the console and the server. If it fails, its standard error is the cause.
step() {
  say "$1"
  printf '%s\n' "$1" >"$WORK/step"
  : >"$WORK/errors"
}

# progress DONE TOTAL, in bytes.
progress() {
  printf '%s %s\n' "$1" "$2" >"$WORK/progress"
}

fail() {
  printf '%s\n' "$*" >&2
  exit 1
}

# The last words of whatever failed in this step, as one line. blkdiscard says "forced" each time that it works.
last_errors() {
  grep -v 'Operation forced' "$WORK/errors" | tail -n 12 | tr -s '\000-\040' ' ' | tail -c 800 | sed 's/ $//'
}

# field KEY prints its value from the `key=value` lines on standard input.
field() {
  sed -n "s/^$1=//p" | tail -n 1
}

kernel_argument() {
  tr ' ' '\n' </proc/cmdline | field "metalman\\.$1"
}

# Sets `now` to the seconds since boot, which setting the clock does not move.
read_uptime() {
  IFS=. read -r now _ </proc/uptime
  : "$now"
}

# Runs the program from PATH. Some builds of busybox would run their own lesser one of that name.
full() {
  full_name=$1
  shift
  full_rest=$PATH:
  while [ -n "$full_rest" ]; do
    if [ -x "${full_rest%%:*}/$full_name" ]; then
      "${full_rest%%:*}/$full_name" "$@"
      return
    fi
    full_rest=${full_rest#*:}
  done
  fail "$full_name is not installed"
}
