# shellcheck shell=sh
# Fits a disk image that has been written to this server: its kernel arguments, and the firmware of its devices.

FIRMWARE=/usr/lib/firmware

# rewrite FILE SED_SCRIPT keeps the file itself, and so its SELinux label.
rewrite() {
  sed -E "$2" "$1" >"${WORK:?}/rewritten"
  cat "$WORK/rewritten" >"$1"
}

# The arguments hold nothing that sed, GRUB or a shell would act on.
add_kernel_arguments() {
  for file in "${MOUNTED:?}"/boot/grub*/grub.cfg "$MOUNTED"/grub*/grub.cfg "$MOUNTED"/EFI/*/grub.cfg \
    "$MOUNTED"/boot/loader/entries/*.conf "$MOUNTED"/loader/entries/*.conf; do
    entry='^[[:space:]]*(linux|linuxefi|linux16|options)[[:space:]]'
    if [ -L "$file" ] || ! grep -Eqs "$entry" "$file"; then continue; fi
    rewrite "$file" "\\%$entry% s%\$% ${KERNEL_ARGUMENTS:?}%"
    is_adapted=1
  done
  # For the entries that an update of the kernel makes.
  [ ! -f "$MOUNTED/etc/kernel/cmdline" ] || rewrite "$MOUNTED/etc/kernel/cmdline" "1 s%\$% $KERNEL_ARGUMENTS%"
  if [ -f "$MOUNTED/etc/debian_version" ]; then
    mkdir -p "$MOUNTED/etc/default/grub.d"
    # The last of GRUB's two variables, since the last console is the one that the system writes to.
    # shellcheck disable=SC2016 # for update-grub to expand
    printf 'GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT %s"\n' "$KERNEL_ARGUMENTS" \
      >"$MOUNTED/etc/default/grub.d/99-metalman.cfg"
  elif [ -f "$MOUNTED/etc/default/grub" ]; then
    rewrite "$MOUNTED/etc/default/grub" "s%^(GRUB_CMDLINE_LINUX=\".*)\"%\\1 $KERNEL_ARGUMENTS\"%"
  fi
}

# Puts what the loaded drivers name in $WORK/firmware, at its path.
gather_firmware() {
  [ -f "$FIRMWARE/by-module.txt" ] || return 0
  while read -r module name; do
    [ -e "/sys/module/$module/initstate" ] || continue
    mkdir -p "$(dirname "$WORK/firmware$FIRMWARE/$name")"
    cp -L "$FIRMWARE/$name" "$WORK/firmware$FIRMWARE/$name"
  done <"$FIRMWARE/by-module.txt"
}

add_firmware() {
  [ -d "$WORK/firmware" ] || return 0
  if [ -d "$MOUNTED/usr/lib/modules" ] && [ ! -L "$MOUNTED/usr" ] && [ ! -L "$MOUNTED$FIRMWARE" ]; then
    (cd "$WORK/firmware" && find . -type f) | while read -r name; do
      if [ -e "$MOUNTED/$name" ] || [ -e "$MOUNTED/$name.xz" ] || [ -e "$MOUNTED/$name.zst" ]; then continue; fi
      say "adding ${name#.}, which the image lacks"
      mkdir -p "$(dirname "$MOUNTED/$name")"
      cp "$WORK/firmware/$name" "$MOUNTED/$name"
    done
  fi
  # A driver may be loaded from the initramfs, and asks only once. The kernel reads archives that follow each other.
  for initrd in "$MOUNTED"/boot/initr*[0-9]* "$MOUNTED"/initr*[0-9]*; do
    if [ ! -f "$initrd" ] || [ -L "$initrd" ]; then continue; fi
    truncate -s $((($(wc -c <"$initrd") + 3) / 4 * 4)) "$initrd"
    (cd "$WORK/firmware" && find usr | cpio -o -H newc) >>"$initrd"
  done
}

adapt_system() (
  umask 022
  gather_firmware
  [ -n "${KERNEL_ARGUMENTS:-}" ] || [ -d "$WORK/firmware" ] || return 0
  step 'adding kernel arguments and firmware'
  read_partitions
  is_adapted=''
  for partition in $(partitions); do
    case $(full blkid -p -o value -s TYPE "$partition") in
      ext[234] | xfs | btrfs | vfat) mount_partition "$partition" rw || continue ;;
      *) continue ;;
    esac
    [ -z "${KERNEL_ARGUMENTS:-}" ] || add_kernel_arguments
    add_firmware
    umount "$MOUNTED"
  done
  [ -z "${KERNEL_ARGUMENTS:-}" ] || [ -n "$is_adapted" ] ||
    say 'warning: the image has no GRUB or systemd-boot entry, so it gets no kernel arguments'
)
