# shellcheck shell=bash
# What the recipes for disk images share. No loop device or mount is needed.

recipes=$(dirname "${BASH_SOURCE[0]}")
PATH=$PATH:/usr/sbin:/sbin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

MIB=$((1024 * 1024))
BIOS_SECTOR=2048
# The ESP has the next.
BIOS_NUMBER=1
ESP_START_MIB=2
ESP_MIB=36
export FREE_START_MIB=$((ESP_START_MIB + ESP_MIB))

# The last three spare an emulated CPU some seconds.
KERNEL_LINE='console=ttyS0,115200 quiet mitigations=off cryptomgr.notests no_timer_check'

# pack_initrd TREE INIT MODULE...: busybox, the script INIT and the modules, loaded by /load-modules.
pack_initrd() {
  local tree=$1 init=$2 root=$work/initrd.d version module name
  shift 2
  version=$(basename "$tree"/usr/lib/modules/*)
  mkdir -p "$root"/{bin,dev,proc,sys,modules}
  cp "$tree/usr/bin/busybox" "$root/bin/"
  cp "$recipes/$init" "$root/init"
  {
    echo '/bin/busybox --install -s /bin'
    echo 'mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev'
    modprobe --dirname "$tree" --set-version "$version" --config /dev/null --show-depends --all "$@" |
      awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
      while read -r module; do
        name=modules/$(basename "$module" .xz)
        xz --decompress --stdout "$module" >"$root/$name"
        echo "insmod /$name"
      done
  } >"$root/load-modules"
  # Left uncompressed: an emulated CPU reads faster than it inflates.
  (cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd"
}

# put DISK BYTE_OFFSET: copies standard input into the disk.
put() {
  dd of="$1" seek="$2" oflag=seek_bytes bs=1M conv=notrunc status=none
}

little_endian_16() {
  printf '%b' "$(printf '\\x%02x\\x%02x' $(($1 % 256)) $(($1 / 256)))"
}

# What grub-install does for BIOS, given a device: each stage is told the sector of the next.
install_bios_grub() {
  local disk=$1 core=$((BIOS_SECTOR * 512))
  grub-mkimage --format i386-pc --compression none --prefix "(,gpt$((BIOS_NUMBER + 1)))/EFI/debian" \
    --output "$work/core.img" biosdisk part_gpt fat ext2 search configfile normal linux boot
  put "$disk" "$core" <"$work/core.img"
  head -c 440 /usr/lib/grub/i386-pc/boot.img | put "$disk" 0
  little_endian_16 "$BIOS_SECTOR" | put "$disk" $((0x5c))
  little_endian_16 $((BIOS_SECTOR + 1)) | put "$disk" $((core + 0x1f4))
}

# make_bootable_disk TREE DISK MIB [SFDISK_LINE...]: a GPT disk that boots the tree's kernel and the packed initrd,
# by BIOS or by signed shim and GRUB. The further partitions start at FREE_START_MIB and are left empty.
make_bootable_disk() {
  local tree=$1 disk=$2 size=$3 esp=$work/esp
  shift 3
  truncate --size "${size}M" "$disk"
  printf '%s\n' 'label: gpt' \
    "$disk$BIOS_NUMBER : start=$BIOS_SECTOR, size=1MiB, type=21686148-6449-6E6F-744E-656564454649, name=BIOS-BOOT" \
    "$disk$((BIOS_NUMBER + 1)) : start=${ESP_START_MIB}MiB, size=${ESP_MIB}MiB, type=uefi, name=EFI-SYSTEM" "$@" |
    sfdisk --quiet "$disk"

  mkdir -p "$esp"/EFI/{BOOT,debian}
  cp "$tree/usr/lib/shim/shimx64.efi.signed" "$esp/EFI/BOOT/BOOTX64.EFI"
  cp "$tree/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed" "$esp/EFI/BOOT/grubx64.efi"
  if [[ -e $work/root/boot/grub/grub.cfg ]]; then
    printf '%s\n' 'search --label root --set root' 'configfile /boot/grub/grub.cfg' >"$esp/EFI/debian/grub.cfg"
  else
    cp "$tree"/boot/vmlinuz-* "$esp/vmlinuz"
    cp "$work/initrd" "$esp/initrd"
    printf '%s\n' "linux /vmlinuz $KERNEL_LINE" 'initrd /initrd' boot >"$esp/EFI/debian/grub.cfg"
  fi
  mkfs.vfat -n EFI-SYSTEM -s 16 -C "$work/esp.fat" $((ESP_MIB * 1024)) >/dev/null
  mcopy -s -i "$work/esp.fat" "$esp"/* ::
  put "$disk" $((ESP_START_MIB * MIB)) <"$work/esp.fat"
  install_bios_grub "$disk"
}
