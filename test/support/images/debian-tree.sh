#!/bin/bash
# Usage: debian-tree.sh MIRROR ROOT
# Installs Debian 13 into ROOT. Like the publisher's image, it has no container runtime, iptables or conntrack.
# Nothing is configured here, so that other recipes can change without a new download.
set -euo pipefail

packages=(
  systemd systemd-sysv udev dbus kmod mount procps iproute2 openssh-server sudo curl ca-certificates e2fsprogs
  linux-image-cloud-amd64 busybox-static shim-signed grub-efi-amd64-signed grub-pc-bin
  cloud-init cloud-guest-utils fdisk netplan.io systemd-resolved systemd-timesyncd iputils-ping
  ignition dracut policycoreutils network-manager
)

# INITRD=No saves dracut's run: the disk images bring a small initrd of their own.
INITRD=No unshare --mount mmdebstrap --mode=root --variant=minbase --architectures=amd64 \
  --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --aptopt='Acquire::Retries "3"' \
  --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
  --include="${packages[*]}" trixie "$2" "deb $1 trixie main"

rm -f "$2"/etc/ssh/ssh_host_* "$2"/etc/{hostname,resolv.conf} "$2"/var/lib/dbus/machine-id
# Only nmcli is wanted, to read keyfiles.
rm "$2"/usr/sbin/NetworkManager "$2"/usr/lib/systemd/system/NetworkManager*
