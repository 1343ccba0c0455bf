# shellcheck shell=bash
# Looks at the control plane's components from the node itself, since the API may be what is down.

# Those on the host's network: a pod of the same program may be some other cluster's.
process_of() {
  local file
  for file in /proc/[0-9]*/comm; do
    [[ $(cat "$file" 2>/dev/null) == "${1:0:15}" && ${file%comm}ns/net -ef /proc/1/ns/net ]] || continue
    if grep -qs kubepods "${file%comm}cgroup"; then tr -dc 0-9 <<<"$file" && return; fi
  done
}

is_healthy() {
  local words
  [[ -e payload/$1.url ]] || return 0
  words=(--silent --fail --insecure --noproxy '*' --max-time 5 --output /dev/null)
  curl "${words[@]}" "$(<"payload/$1.url")"
}
