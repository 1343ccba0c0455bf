# shellcheck shell=sh
# Tells UEFI firmware about the system on DISK.

ENTRY_LABEL=metalman

# The loader's path on the mounted ESP. vfat ignores case.
find_loader() {
  case $(uname -m) in
    aarch64) suffix=aa64 ;;
    *) suffix=x64 ;;
  esac
  for loader in "$MOUNTED"/EFI/*/"shim$suffix.efi" "$MOUNTED/EFI/BOOT/BOOT$suffix.EFI"; do
    if [ -f "$loader" ]; then
      echo "${loader#"$MOUNTED"}" | tr / '\134'
      return
    fi
  done
}

our_entries() {
  efibootmgr | sed -n "s/^Boot\\([0-9A-F]\\{4\\}\\)[* ] $ENTRY_LABEL\\($(printf '\t').*\\)\\{0,1\\}\$/\\1/p"
}

# boot_order_with ENTRY puts it first, unless the machine boots from our network first: then it comes next,
# because a machine without a BMC could otherwise never be installed again.
boot_order_with() {
  efibootmgr --verbose >"$WORK/entries"
  current=$(sed -n 's/^BootCurrent: //p' "$WORK/entries")
  order=$(sed -n 's/^BootOrder: //p' "$WORK/entries" | tr , '\n' | grep -vx "$1" | tr '\n' ,)
  ahead=''
  for other in $(echo "$order" | tr , ' '); do
    ahead=$ahead$other,
    if [ "$other" = "$current" ]; then
      echo "$ahead$1,${order#"$ahead"}"
      return
    fi
    grep -Eq "^Boot$other.*(MAC\\(|PXE|HTTP)" "$WORK/entries" || break
  done
  echo "$1,$order"
}

add_boot_entry() {
  read_partitions
  esp_number=$(partx --raw --noheadings --output NR,TYPE "$DISK" |
    sed -n -e 's/ c12a7328-f81f-11d2-ba4b-00a0c93ec93b$//p' -e 's/ 0xef$//p' | head -n 1)
  [ -n "$esp_number" ] || fail 'the image has no EFI system partition'
  mount_partition "$(partition_numbered "$esp_number")" ro
  loader=$(find_loader)
  umount "$MOUNTED"
  [ -n "$loader" ] || fail 'the EFI system partition has neither shim nor a loader in EFI/BOOT'

  for entry in $(our_entries); do efibootmgr --quiet --bootnum "$entry" --delete-bootnum; done
  efibootmgr --quiet --create-only --disk "$DISK" --part "$esp_number" --label "$ENTRY_LABEL" --loader "$loader"
  entry=$(our_entries)
  efibootmgr --quiet --bootnext "$entry"
  order=$(boot_order_with "$entry")
  efibootmgr --quiet --bootorder "${order%,}"
  say "the next boot is entry $entry, $loader"
}
