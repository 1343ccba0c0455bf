#!/bin/sh
# Run by cloud-init at every boot, just before it reads its reporting settings. Given as cloud-config they would hold
# for ever, and each later boot would wait for a server that may be long gone.
set -eu
settings=/etc/cloud/cloud.cfg.d/90-metalman-reporting.cfg

# This module follows the operator's scripts, so a first boot that one of them cut short goes on reporting.
if [ -e "/var/lib/cloud/instances/${INSTANCE_ID:-}/sem/config_keys_to_console" ]; then
  rm -f "$settings"
  exit 0
fi

mkdir -p "${settings%/*}"
umask 077
cat >"$settings" <<'END'
reporting:
  metalman:
    type: webhook
    endpoint: {{ .endpoint }}
    timeout: 5
    retries: 15
END
