#!/bin/bash
# The first process of a node. It makes the Debian tree fit for the host's kernel, hands the files in /seed to Ignition
# or cloud-init, and becomes systemd.
set -euo pipefail

write() {
  mkdir -p "$(dirname "$1")"
  printf '%s\n' "${@:2}" >"$1"
}

become_systemd() {
  exec env -i container=lab setpriv --bounding-set -sys_module,-sys_time,-sys_rawio \
    /usr/lib/systemd/systemd SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1 systemd.unified_cgroup_hierarchy=0
}

if [[ -e /rebooting ]]; then rm /rebooting && become_systemd; fi
# Tells the test to boot the node again.
write /etc/systemd/system/systemd-reboot.service.d/mark.conf '[Service]' 'Type=oneshot' 'ExecStart=touch /rebooting'

# These would reach past the node, or undo the address that it was given from outside.
masked=(
  systemd-{udevd,udev-trigger,sysctl,binfmt,modules-load,pstore,networkd,networkd-wait-online}.service
  systemd-{resolved,timesyncd}.service
  systemd-{udevd-control,udevd-kernel,networkd,journald-audit}.socket proc-sys-fs-binfmt_misc.{mount,automount}
  {getty@,console-getty,getty-static,modprobe@,kmod-static-nodes,systemd-remount-fs}.service
  {dev-hugepages,sys-kernel-debug,sys-kernel-tracing,sys-kernel-config,sys-fs-fuse-connections}.mount
  {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim}.timer e2scrub_reap.service
)
# These only take time.
masked+=({ldconfig,systemd-firstboot,systemd-journal-catalog-update,systemd-hwdb-update,ssh,sshd-keygen}.service)
for unit in "${masked[@]}"; do ln -sf /dev/null "/etc/systemd/system/$unit"; done

# systemd applies presets, such as Ignition's, only at a boot that finds this word. They would enable every unit.
write /etc/machine-id uninitialized
write /usr/lib/systemd/system-preset/50-as-built.preset 'enable cloud-*' 'enable containerd.service' 'disable *'
write /etc/hosts '127.0.0.1 localhost'
write /etc/resolv.conf 'nameserver 192.0.2.53'

write /etc/cloud/cloud.cfg.d/90-node.cfg 'datasource_list: [NoCloud, None]' 'ssh_genkeytypes: [ed25519]' \
  'network: {config: disabled}' 'growpart: {mode: "off"}' 'resize_rootfs: false' 'locale: false'

# Debian's Ignition always relabels for SELinux, and fails without a policy.
write /etc/selinux/config SELINUX=disabled SELINUXTYPE=none
write /etc/selinux/none/contexts/files/file_contexts '/.* <<none>>'

if [[ -e /seed/config.ign ]]; then
  write /etc/cloud/cloud-init.disabled ''
  mv /seed/config.ign /seed/user.ign
  mkdir /sysroot && mount --bind / /sysroot
  for stage in fetch-offline files; do
    IGNITION_SYSTEM_CONFIG_DIR=/seed /usr/lib/dracut/modules.d/30ignition/ignition \
      --platform=metal --root=/sysroot --stage=$stage --log-to-stdout
  done
  umount /sysroot
else
  mkdir -p /var/lib/cloud/seed
  mv /seed /var/lib/cloud/seed/nocloud
fi

become_systemd
