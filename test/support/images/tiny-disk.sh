#!/bin/bash
# Usage: tiny-disk.sh TREE DISK
# A disk whose whole system is tiny-init. TREE holds Debian's kernel, busybox, shim and GRUB, merely unpacked.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=disk.sh
source "$(dirname "$0")/disk.sh"
tree=$1 disk=$2

ln -s usr/lib "$tree/lib"
depmod --basedir "$tree" "$(basename "$tree"/usr/lib/modules/*)"
pack_initrd "$tree" tiny-init virtio_pci virtio_blk virtio_net vfat nls_cp437 nls_ascii isofs button evdev
make_bootable_disk "$tree" "$disk" $((FREE_START_MIB + 2))
