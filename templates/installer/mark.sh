# shellcheck shell=sh
# Marks a finished install on its disk, and finds the marks on all disks. Needs disk.sh.

# The last 512 bytes of the first MiB, which partitioning tools leave free.
MARK_BLOCK=2047
MARK_WORD=metalman-install

mark_block() {
  full dd if="$DISK" bs=512 skip="$MARK_BLOCK" count=1 status=none | tr -d '\000'
}

# write_mark TEXT. An image that uses the place itself goes without a mark.
write_mark() {
  partx --raw --noheadings --output START,END "$DISK" >"$WORK/extents" || fail 'it has no partition table'
  while read -r first last; do
    [ "$first" -gt "$MARK_BLOCK" ] || [ "$last" -lt "$MARK_BLOCK" ] || fail 'a partition begins in the first MiB'
  done <"$WORK/extents"
  case $(mark_block) in
    '' | "$MARK_WORD "*) ;;
    *) fail 'the image uses the end of its first MiB' ;;
  esac
  printf '%s %s\n' "$MARK_WORD" "$1" |
    full dd of="$DISK" bs=512 seek="$MARK_BLOCK" count=1 iflag=fullblock conv=notrunc,sync,fsync status=none
}

# has_our_files DEVICE OPTIONS. A mount may write even with `ro`, so the device is made read-only first.
has_our_files() {
  blockdev --setro "$1" || return 1
  has_files=1
  if mount_partition "$1" "ro,$2"; then
    for file in "$MOUNTED"/etc/metalman "$MOUNTED"/ostree/deploy/*/deploy/*/etc/metalman; do
      [ ! -d "$file" ] || has_files=0
    done
    ! grep -qs metalman-first-boot "$MOUNTED/config.ign" "$MOUNTED/ignition/config.ign" || has_files=0
    umount "$MOUNTED"
  fi
  blockdev --setrw "$1"
  return "$has_files"
}

# Whether a partition shows an install that has no mark: by its UEFI entry, its seed, or its first boot's files.
is_our_partition() {
  full blkid -p -o export "$1" >"$WORK/probed" || return 1
  partition_id=$(field PART_ENTRY_UUID <"$WORK/probed")
  if [ -n "$partition_id" ] && grep -qi "$partition_id" "$WORK/our-entries"; then return 0; fi
  case $(field TYPE <"$WORK/probed"):$(field LABEL <"$WORK/probed") in
    vfat:CIDATA) head -c $((80 * MIB)) "$1" | grep -q metalman-reporting ;;
    vfat:ignition) has_our_files "$1" noexec ;;
    ext[34]:*) has_our_files "$1" noload ;;
    xfs:*) has_our_files "$1" norecovery,nouuid ;;
    btrfs:*) has_our_files "$1" rescue=nologreplay ;;
    *) return 1 ;;
  esac
}

# install_line FIRST. Only a first install looks into filesystems. A disk without partitions has been wiped since.
install_line() {
  [ -n "$(partx --raw --noheadings --output NR "$DISK")" ] || return 0
  mark=$(mark_block | head -n 1 | sed -n "s/^$MARK_WORD //p")
  if [ -z "$mark" ]; then
    [ -n "$1" ] || return 0
    [ -n "$(partitions)" ] || partx --update "$DISK" || :
    is_found=''
    for partition in $(partitions); do
      if is_our_partition "$partition"; then is_found=1 && break; fi
    done
    [ -n "$is_found" ] || return 0
  fi
  printf install
  pair disk "${DISK#/dev/}"
  pair mark "$mark"
  echo
}

# install_lines FIRST prints a line for each disk that holds a finished install. Nothing is written.
install_lines() {
  efibootmgr --verbose 2>/dev/null | grep '^Boot....[* ] metalman' >"$WORK/our-entries" || :
  for DISK_SYS in /sys/block/*; do
    DISK=/dev/${DISK_SYS##*/}
    if can_hold_system "$DISK_SYS"; then install_line "$1"; fi
  done
}
