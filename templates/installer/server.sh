# shellcheck shell=sh
# Requests to serve-pxe. HTTP_URL and HTTPS_URL are its two addresses.

PATIENCE_SECONDS=1200
LONGEST_PAUSE_SECONDS=16
# Only on virtual media: the part of the ticket that need not cross the network, and a key in place of an address.
MEDIA_TICKET=/etc/metalman-media

# try_request FILE URL [CURL ARGUMENT...] asks once, and sets `http_status`.
# Returns 0 with the answer in FILE, 1 if it is worth asking again, and 2 if not; `request_fault` then says why.
try_request() {
  request_file=$1 request_url=$2
  shift 2
  case $request_url in
    "${HTTPS_URL:-none}"/*) set -- --cacert "$WORK/ca.pem" --header "@$WORK/authorization" "$@" ;;
    *) [ ! -e "$MEDIA_TICKET" ] || set -- --header "X-Metalman-Media: $(field key <"$MEDIA_TICKET")" "$@" ;;
  esac
  : >"$request_file"
  curl_status=0
  curl --disable --silent --show-error --globoff --noproxy '*' --connect-timeout 10 --speed-limit 1 --speed-time 40 \
    --write-out '%{http_code} %{url_effective} %{filename_effective} %{errormsg}\n' \
    "$@" --output "$request_file" --url "$request_url" \
    >"$request_file.status" 2>/dev/null || curl_status=$?
  http_status=000 request_fault="curl ended with $curl_status"
  # Of several addresses, the last that was asked counts.
  while read -r answer_status answer_url answer_file answer_fault; do
    http_status=$answer_status request_url=$answer_url request_file=$answer_file request_fault=$answer_fault
  done <"$request_file.status"
  request_fault="$request_url: $request_fault"
  case $curl_status:$http_status in
    0:2??) return 0 ;;
    *:4??)
      request_fault="$request_url answered $http_status: $(head -c 700 "$request_file")"
      echo "$http_status" >"$WORK/refused"
      return 2
      ;;
    0:* | 22:*) request_fault="$request_url answered $http_status: $(head -c 200 "$request_file")" ;;
    60:*)
      request_fault="$request_fault (this machine's clock says $(date -u))"
      return 2
      ;;
    # Bad arguments, no room for the answer, too long an answer, an unreadable CA, no curl.
    2:* | 3:* | 23:* | 63:* | 77:* | 127:*) return 2 ;;
  esac
  return 1
}

# request FILE URL [CURL ARGUMENT...] keeps asking while the server is away. A refusal ends the script.
request() {
  read_uptime
  request_deadline=$((${now:?} + PATIENCE_SECONDS)) request_tries=0 request_pause=2
  while :; do
    request_outcome=0
    try_request "$@" || request_outcome=$?
    [ "$request_outcome" != 0 ] || return 0
    read_uptime
    if [ "$request_outcome" = 2 ] || [ "$now" -ge "$request_deadline" ]; then fail "$request_fault"; fi
    [ $((request_tries % 4)) != 0 ] || say "waiting for the server: $request_fault"
    request_tries=$((request_tries + 1))
    # Between half of the pause and all of it, so that a rack that failed together does not come back together.
    sleep $((request_pause / 2 + $(od -A n -N 1 -t u1 /dev/urandom) % (request_pause / 2 + 1)))
    [ "$request_pause" -ge "$LONGEST_PAUSE_SECONDS" ] || request_pause=$((request_pause * 2))
  done
}

set_clock() {
  if date -u -s "@$1" >/dev/null; then
    hwclock -u -w || say "warning: the hardware clock was not set: $(last_errors)"
  else
    say "warning: the clock was not set: $(last_errors)"
  fi
}

# take_ticket [QUERY] sets HTTPS_URL. ROUTES is `install` or `maintenance`.
take_ticket() {
  HTTP_URL=$(kernel_argument url)
  [ -n "$HTTP_URL" ] || fail 'the kernel line has no metalman.url'
  HTTP_URL=${HTTP_URL%/}
  request "$WORK/ticket" "$HTTP_URL/${ROUTES:?}/ticket${1:-}"
  [ ! -e "$MEDIA_TICKET" ] || cat "$MEDIA_TICKET" >>"$WORK/ticket"
  set_clock "$(field time <"$WORK/ticket")"
  field ca <"$WORK/ticket" | base64 -d >"$WORK/ca.pem"
  field token <"$WORK/ticket" | sed 's/^/Authorization: Bearer /' >"$WORK/authorization"
  [ -z "$(field tpm <"$WORK/ticket")" ] || attest
  HTTPS_URL=$(field url <"$WORK/ticket")
  case $HTTPS_URL in
    https://*) ;;
    *) HTTPS_URL='' && fail 'the ticket names no HTTPS address' ;;
  esac
}

# One try, whose refusal ends nothing. The kernel's last words come first, since a disk's faults show only there.
send_log() {
  { dmesg | grep -v 'metalman: ' | tail -n 20 | sed 's/^/kernel: /' && tail -c 12000 "$WORK/log"; } >"$WORK/log-end"
  curl --disable --silent --noproxy '*' --max-time 10 --output /dev/null --cacert "$WORK/ca.pem" \
    --header "@$WORK/authorization" --data-binary "@$WORK/log-end" --url "$HTTPS_URL/${ROUTES:?}/log" || :
} 2>/dev/null

# report REQUEST_FUNCTION LINE...
report() {
  report_by=$1
  shift
  printf '%s\n' "$@" >"$WORK/report"
  "$report_by" "$WORK/answer" "$HTTPS_URL/${ROUTES:?}/report" --max-time 30 --data-binary "@$WORK/report"
}

# Puts the files for the system's first boot in $WORK/config.
fetch_config() {
  mkdir -p "$WORK/config" "$WORK/download"
  case ${PROVISIONER:?} in
    cloud-init) config_names='user-data meta-data network-config vendor-data' ;;
    ignition) config_names=config.ign ;;
    none) return ;;
    *) fail "this installer does not know the provisioner \"$PROVISIONER\"; rebuild the netboot image" ;;
  esac
  step 'fetching the configuration'
  # One curl keeps one connection, and a handshake costs the server more than a file does.
  set -- --fail-early --fail-with-body
  for config_name in $config_names; do
    : >"$WORK/download/$config_name"
    [ "$config_name" = "${config_names##* }" ] ||
      set -- "$@" --output "$WORK/download/$config_name" --url "$HTTPS_URL/install/config/$config_name"
  done
  request "$WORK/download/$config_name" "$HTTPS_URL/install/config/$config_name" "$@"
  for config_name in $config_names; do mv "$WORK/download/$config_name" "$WORK/config/$config_name"; done
}
