# shellcheck shell=bash
# Runs the operator's script on a drained node, before that reboots.
if [[ $(head -c 2 payload/hook) == '#!' ]]; then words=(); else words=(bash -e); fi
DEBIAN_FRONTEND=noninteractive "${words[@]}" payload/hook ||
  give_up "the hook ended with $?, so the node was not rebooted"
