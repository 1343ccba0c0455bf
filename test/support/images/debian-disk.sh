#!/bin/bash
# Usage: debian-disk.sh TREE DISK cloud-init|ignition
# A disk with the Debian tree as its root, which the named program configures at the first boot.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=disk.sh
source "$(dirname "$0")/disk.sh"
tree=$1 disk=$2 provisioner=$3 root=$work/root

DISK_MIB=3072
BOOT_MIB=16
ROOT_START_MIB=$((FREE_START_MIB + BOOT_MIB))
ROOT_MIB=$((DISK_MIB - ROOT_START_MIB - 1))

write() {
  mkdir -p "$(dirname "$root/$1")"
  printf '%s\n' "${@:2}" >"$root/$1"
}

units() {
  chroot "$root" systemctl --quiet --root / "$@"
}

configure_system() {
  # systemd applies presets, such as Ignition's, only at a boot that finds this word.
  write etc/machine-id uninitialized
  write etc/fstab '/dev/root / ext4 defaults 0 0'
  write etc/hosts '127.0.0.1 localhost'
  write etc/ssh/sshd_config.d/10-quick.conf 'HostKey /etc/ssh/ssh_host_ed25519_key'
  write etc/systemd/journald.conf.d/10-quick.conf '[Journal]' 'Storage=volatile'
  units enable systemd-networkd.service
  ln -s ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
  units mask {apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all,fstrim}.timer \
    {e2scrub_reap,ldconfig,systemd-firstboot,systemd-journal-catalog-update,systemd-hwdb-update}.service \
    {systemd-pstore,systemd-binfmt,systemd-sysusers,getty@tty1,getty-static,modprobe@,sshd-keygen}.service \
    {dev-hugepages,dev-mqueue,sys-kernel-debug,sys-kernel-tracing}.mount
  # Presets would otherwise enable every unit. Ignition's own come before these.
  write usr/lib/systemd/system-preset/50-as-built.preset \
    "$(units list-unit-files --state enabled --no-legend | awk '{ print "enable", $1 }')" 'disable *'
  mkdir -p "$root/etc/systemd/system-generators"
  for name in ssh gpt-auto sysv hibernate-resume; do
    ln -s /dev/null "$root/etc/systemd/system-generators/systemd-$name-generator"
  done
  # An RSA key takes an emulated CPU a long time to make.
  local key=/etc/ssh/ssh_host_ed25519_key
  write etc/systemd/system/ssh.service.d/host-key.conf '[Service]' 'ExecStartPre=' \
    "ExecStartPre=sh -c \"test -e $key || ssh-keygen -t ed25519 -N '' -f $key\""
}

# As the publisher's: the root is partition 1, lies last, holds the kernel, and is grown by the initrd and by systemd.
configure_cloud_init() {
  local version
  version=$(basename "$tree"/usr/lib/modules/*)
  write etc/fstab 'LABEL=root / ext4 rw,discard,errors=remount-ro,x-systemd.growfs 0 1'
  cp "$work/initrd" "$root/boot/initrd.img-$version"
  write boot/grub/grub.cfg "linux /boot/vmlinuz-$version $KERNEL_LINE" "initrd /boot/initrd.img-$version" boot
  BIOS_NUMBER=14
  partitions=("${disk}1 : start=${ROOT_START_MIB}MiB, size=${ROOT_MIB}MiB")
  write etc/cloud/cloud.cfg.d/90-quick.cfg 'datasource_list: [NoCloud, None]' 'ssh_genkeytypes: [ed25519]'
}

# As on Fedora CoreOS: a user `core`, DHCP unless told otherwise, and a stamp that asks for Ignition once.
configure_ignition() {
  write etc/cloud/cloud-init.disabled ''
  chroot "$root" useradd --create-home --shell /bin/bash --password '*' core
  write etc/sudoers.d/core 'core ALL=(ALL) NOPASSWD: ALL'
  write etc/ssh/sshd_config.d/20-ignition.conf \
    'AuthorizedKeysFile .ssh/authorized_keys .ssh/authorized_keys.d/ignition'
  write usr/lib/systemd/network/99-dhcp.network '[Match]' 'Name=e*' '[Network]' 'DHCP=ipv4'
  # Debian's Ignition always relabels for SELinux, and fails without a policy.
  write etc/selinux/config SELINUX=disabled SELINUXTYPE=none
  write etc/selinux/none/contexts/files/file_contexts '/.* <<none>>'
  mkdir "$root/sysroot"
  mkdir "$work/boot"
  touch "$work/boot/ignition.firstboot"
  partitions=(
    "start=${FREE_START_MIB}MiB, size=${BOOT_MIB}MiB, name=boot"
    "start=${ROOT_START_MIB}MiB, size=${ROOT_MIB}MiB, name=root"
  )
}

cp -a --reflink=auto "$tree" "$root"
pack_initrd "$tree" debian-init virtio_pci virtio_blk virtio_net ext4 crc32c
configure_system
"configure_${provisioner/-/_}"

make_bootable_disk "$tree" "$disk" "$DISK_MIB" "${partitions[@]}"
if [[ -d $work/boot ]]; then
  mke2fs -q -t ext4 -L boot -d "$work/boot" -E "offset=$((FREE_START_MIB * MIB)),nodiscard" "$disk" "${BOOT_MIB}M"
fi
mke2fs -q -t ext4 -L root -d "$root" -E "offset=$((ROOT_START_MIB * MIB)),nodiscard" "$disk" "${ROOT_MIB}M"
