# shellcheck shell=sh source-path=SCRIPTDIR
# What a rescue and an erasure begin with.
. "$HERE/common.sh"
. "$HERE/server.sh"
. "$HERE/hardware.sh"

ROUTES=maintenance
# shellcheck disable=SC2034 # for the scripts that read this one
REPORT_EVERY_SECONDS=5

explain_failure() {
  status=$?
  set +e
  [ "$status" != 0 ] || return 0
  message="$(cat "$WORK/step"): $(last_errors)"
  say "FAILED while $message"
  [ -n "$HTTPS_URL" ] || exit 1
  send_log
  [ -e "$WORK/refused" ] || report try_request stage=failed "message=$message"
  exit 1
}

# take_plan [COMMAND] leaves the server's answer in $WORK/plan. What the command prints is added to the report.
take_plan() {
  HTTPS_URL=''
  exec </dev/null 2>>"$WORK/errors"
  trap explain_failure EXIT
  step "asking $(kernel_argument url) what to do"
  take_ticket ''
  step 'reporting the hardware'
  { hardware_report && "$@"; } >"$WORK/hardware"
  request "$WORK/plan" "$HTTPS_URL/$ROUTES/plan" --data-binary "@$WORK/hardware"
}

# is_told_to_stop LINE... reports once. A server that is away or refuses has told nothing.
is_told_to_stop() {
  report try_request "$@" && [ "$(field stop <"$WORK/answer")" = 1 ]
}
