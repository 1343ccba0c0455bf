#!/bin/sh
# Run by cloud-init at every boot, just before it reads its reporting settings. Given as cloud-config they would hold
# for ever, and each later boot would wait for a server that may be long gone.
set -eu
link=/etc/cloud/cloud.cfg.d/90-metalman-reporting.cfg
# Not on the disk, where the next boot would find it before this script has run and before there is a network.
settings=/run/metalman-reporting.cfg

# This module follows the operator's scripts, so a first boot that one of them cut short goes on reporting.
if [ -e "/var/lib/cloud/instances/${INSTANCE_ID:-}/sem/config_keys_to_console" ]; then
  rm -f "$link"
  exit 0
fi

mkdir -p "${link%/*}"
ln -sf "$settings" "$link"
umask 077
cat >"$settings" <<'END'
reporting:
  metalman:
    type: webhook
    endpoint: {{ .endpoint }}
    timeout: 5
    retries: 15
END

# cloud-init soon gives up on a server that is away. This keeps trying, once cloud-init has ended.
[ -d /run/systemd/system ] || exit 0
cat >/run/metalman-report-url <<'END'
{{ .url }}
END
cat >/run/metalman-report.sh <<'END_OF_SCRIPT'
until [ -e /run/cloud-init/result.json ]; do sleep 2; done
{{ .reporter }}
END_OF_SCRIPT
# The server refuses a report that it has had already, which is no failure.
systemd-run --quiet --no-block --unit metalman-first-boot --property SuccessExitStatus=1 \
  /bin/bash /run/metalman-report.sh /run/metalman-report-url || :
