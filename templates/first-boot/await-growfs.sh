#!/bin/sh
# Run by cloud-init before it grows the root filesystem. On a large disk systemd is still growing it then, and the
# kernel refuses a second resize with an error that would fail the first boot.
[ -d /run/systemd/system ] || exit 0
tries=0
while systemctl list-jobs --no-legend | grep -q growfs && [ "$tries" -lt 900 ]; do
  sleep 2
  tries=$((tries + 1))
done
