#!/bin/bash
# Reports the end of the first boot to the URL in the file $1, and removes that file.
# The URL holds a key, so it stays out of the journal and of process arguments.
set -u
url_file=$1
url=$(<"$url_file") || exit 1
give_up_after_seconds=21600

failed=$(systemctl list-units --state=failed --plain --no-legend | cut -d' ' -f1 | tr -cd 'A-Za-z0-9@:._\n-')
description="first boot finished${failed:+, with failed units: ${failed//$'\n'/ }}"
result=SUCCESS
if [[ -e /run/cloud-init/result.json ]] && ! grep -q '"errors": \[\]' /run/cloud-init/result.json; then
  result=FAIL description='cloud-init has errors, which cloud-init status --long shows'
fi
body='{"event_type":"finish","result":"'$result'","name":"first-boot","description":"'$description'"}'

# Both print the answer's status.
post_with_curl() {
  local escaped=${url//\\/\\\\}
  printf 'url = "%s"\n' "${escaped//\"/\\\"}" |
    curl --disable --config - --globoff --silent --noproxy '*' --max-time 20 --output /dev/null \
      --write-out '%{http_code}' --header 'Content-Type: application/json' --data-binary "$body"
}

# A minimal Debian has no curl.
post_with_bash() {
  local rest=${url#http://} status
  local host=${rest%%/*} port=80
  [[ $host =~ :([0-9]+)$ ]] && port=${BASH_REMATCH[1]}
  local address=${host%":$port"}
  exec 3<>"/dev/tcp/${address//[][]/}/$port" || return
  printf 'POST /%s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n' "${rest#*/}" "$host" >&3
  printf 'Content-Length: %d\r\nConnection: close\r\n\r\n%s' "${#body}" "$body" >&3
  read -r -t 20 _ status _ <&3 && echo "$status"
}

pause=1
waited=0
while :; do
  if command -v curl >/dev/null; then status=$(post_with_curl); else status=$(post_with_bash); fi
  case $status in
    2??)
      rm -f "$url_file"
      exit 0
      ;;
    408 | 429) ;;
    4??) break ;;
  esac
  # Counted rather than read from the clock, which a first boot may well set.
  ((waited < give_up_after_seconds)) || break
  sleep "$pause"
  waited=$((waited + pause))
  pause=$((pause < 8 ? pause * 2 : pause))
done
rm -f "$url_file"
echo "metalman did not take the report; its last status was ${status:-none}" >&2
exit 1
