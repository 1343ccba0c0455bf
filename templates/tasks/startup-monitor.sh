# shellcheck shell=bash
# Tells from the node alone whether a pod runs well. The kubelet's own port would have to ask the API server who we are.
MAX_STARTS=4

# process_of UID CONTAINER prints its first process, known by the file that the kubelet mounts into each container.
process_of() {
  local file
  while IFS= read -r file; do
    if grep -qsF "/pods/$1/containers/$2/" "${file%cgroup}mountinfo"; then tr -dc 0-9 <<<"$file" && return; fi
  done < <(grep -lsE "pod${1//-/[-_]}" /proc/[0-9]*/cgroup | sort -t / -k 3n)
}

# The kubelet numbers a container's logs by its restarts.
keeps_crashing() {
  compgen -G "/var/log/pods/*_$1/*/$((MAX_STARTS - 1)).log" >/dev/null
}

address_of() {
  echo "${POD_ADDRESS:-$(nsenter --target "$1" --net ip -o address show scope global | awk '{ print $4; exit }')}" |
    cut -d / -f 1
}

# passes_probe PID KIND SECONDS ARGUMENT...
passes_probe() {
  local enter=(timeout "${3:-1}" nsenter --target "$1" --net) host environment
  case $2 in
    tcp | http) host=${4:-$(address_of "$1")} ;;&
    tcp)
      # shellcheck disable=SC2016 # for the inner shell
      "${enter[@]}" bash -c ': <>"/dev/tcp/$0/$1"' "$host" "$5"
      ;;
    http)
      if [[ $host == *:* ]]; then host="[$host]"; fi
      "${enter[@]}" curl --disable --globoff --silent --fail --insecure --noproxy '*' "${@:8}" "$6://$host:$5/$7"
      ;;
    exec)
      mapfile -d '' environment <"/proc/$1/environ"
      timeout "$3" env -i "${environment[@]}" /usr/bin/nsenter --target "$1" --all --root --wd \
        --setuid "$(stat -c %u "/proc/$1")" --setgid "$(stat -c %g "/proc/$1")" -- "${@:4}"
      ;;
  esac
}

# Sets $processes if every container runs and passes its probe, and else $fault.
look_at() {
  local container pid probe
  processes=''
  for container in $CONTAINERS; do
    pid=$(process_of "$1" "$container")
    if [[ ! $pid ]]; then fault="container $container does not run" && return 1; fi
    mapfile -d '' probe <"payload/probes/$container"
    fault="container $container fails its probe"
    passes_probe "$pid" "${probe[@]}" &>/dev/null || return 1
    processes+=" $pid"
  done
}

# runs_well UID succeeds once the same processes have been well for STEADY_SECONDS, and else sets $fault.
runs_well() {
  local deadline=$(($(now) + WAIT_SECONDS)) steady='' since said=''
  while :; do
    if look_at "$1"; then
      if [[ $processes != "$steady" ]]; then steady=$processes since=$(now); fi
      (($(now) - since <= STEADY_SECONDS)) || return 0
      fault="it has yet to run for ${STEADY_SECONDS}s"
    else
      steady=''
    fi
    [[ $fault == "$said" ]] || echo "$fault"
    said=$fault
    if keeps_crashing "$1"; then fault='it keeps crashing' && return 1; fi
    if (($(now) > deadline + (${#steady} > 0 ? STEADY_SECONDS + 2 : 0))); then
      fault+=" after ${WAIT_SECONDS}s"
      return 1
    fi
    sleep 1
  done
}

show_logs() {
  local folder
  journalctl --unit kubelet.service --lines 2000 --output cat --no-pager | grep -F "$1" | tail -n 2 || true
  for folder in /var/log/pods/*_"$1"/*/; do
    [[ -d $folder ]] || continue
    echo "container $(basename "$folder") said:"
    find "$folder" -name '*.log' | sort -V | xargs -r cat | tail -n 10 | cut -d ' ' -f 4-
  done
}
