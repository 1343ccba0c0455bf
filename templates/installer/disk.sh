# shellcheck shell=sh
# One disk, DISK, and its partitions. Nothing here looks at any other disk.

MOUNTED=$WORK/mounted

# Sets DISK_SYS, DISK_BYTES and SECTOR_BYTES.
inspect_disk() {
  step "inspecting ${DISK:?}"
  DISK_SYS=/sys/block/${DISK#/dev/}
  if [ ! -b "$DISK" ] || [ ! -d "$DISK_SYS" ]; then fail "$DISK is not a whole disk"; fi
  [ "$(cat "$DISK_SYS/ro")" = 0 ] || fail "$DISK is read-only"
  DISK_BYTES=$(($(cat "$DISK_SYS/size") * 512))
  SECTOR_BYTES=$(cat "$DISK_SYS/queue/logical_block_size")
  : "$SECTOR_BYTES"
}

# The device files of the partitions that the kernel knows.
partitions() {
  for partition_sys in "$DISK_SYS"/*/partition; do
    [ -e "$partition_sys" ] || continue
    partition_sys=${partition_sys%/partition}
    partition_file=/dev/${partition_sys##*/}
    IFS=: read -r major minor <"$partition_sys/dev"
    [ -b "$partition_file" ] || mknod "$partition_file" b "$major" "$minor"
    echo "$partition_file"
  done
}

# partition_numbered NUMBER
partition_numbered() {
  for candidate in $(partitions); do
    [ "$(cat "$DISK_SYS/${candidate#/dev/}/partition")" != "$1" ] || echo "$candidate"
  done
}

# partition_labelled LABEL prints the first one whose filesystem has it, if any.
partition_labelled() {
  for candidate in $(partitions); do
    if [ "$(full blkid -p -o value -s LABEL "$candidate")" = "$1" ]; then
      echo "$candidate"
      return
    fi
  done
}

# mount_partition DEVICE OPTIONS mounts it at $MOUNTED.
mount_partition() {
  mkdir -p "$MOUNTED"
  mount -t "$(full blkid -p -o value -s TYPE "$1")" -o "$2" "$1" "$MOUNTED"
}

forget_partitions() {
  for _ in 1 2 3 4 5; do
    [ -n "$(partitions)" ] || return 0
    # udev, where there is one, opens a partition for a moment after every change.
    partx --delete "$DISK" || sleep 1
  done
  fail "the partitions of $DISK are still in use"
}

read_partitions() {
  forget_partitions
  partx --update "$DISK"
}

# release SYSFS_FOLDER stops whatever is stacked on a block device, from the top down.
release() {
  for holder in "$1"/holders/*; do
    [ -e "$holder" ] || continue
    # In a subshell, because the call has a `holder` of its own.
    (release "$holder") || exit 1
    stop_holder "$holder" || exit 1
  done
  read -r device_number <"$1/dev"
  while read -r _ _ mounted_number _ mount_point _; do
    [ "$mounted_number" != "$device_number" ] || printf '%b\n' "$(echo "$mount_point" | sed 's/\\/\\0/g')"
  done </proc/self/mountinfo | sort -r | while IFS= read -r mount_point; do
    umount "$mount_point" || exit 1
  done || exit 1
  if grep -qs "^/dev/${1##*/} " /proc/swaps; then swapoff "/dev/${1##*/}"; fi
}

stop_holder() {
  say "stopping ${1##*/}, which holds $DISK"
  if [ -d "$1/dm" ]; then
    dmsetup remove --retry "$(cat "$1/dm/name")"
  elif [ -d "$1/md" ]; then
    for array_partition in "$1"/*/partition; do
      [ ! -e "$array_partition" ] || (release "${array_partition%/partition}") || return 1
    done
    echo clear >"$1/md/array_state"
  else
    fail "${1##*/} holds $DISK, and is neither LVM nor RAID"
  fi
}

# zero_range OFFSET LENGTH. The disk does it by itself if it can; otherwise the kernel writes the zeros.
zero_range() {
  full blkdiscard --zeroout --force --offset "$1" --length "$2" "$DISK"
}

# From here on, what the disk held is lost.
clear_disk() {
  step "clearing $DISK"
  # This fails where there is no partition table.
  partx --update "$DISK" 2>/dev/null || :
  old_partitions=$(partitions)
  for old in $old_partitions; do release "$DISK_SYS/${old#/dev/}"; done
  release "$DISK_SYS"
  # shellcheck disable=SC2086 # device names have no spaces
  wipefs --all --force --quiet $old_partitions "$DISK"
  forget_partitions
  # By dd, because a live system's blkdiscard may be older than ours.
  for end in 0 $((DISK_BYTES - MIB)); do
    full dd if=/dev/zero of="$DISK" bs="$MIB" count=1 seek="$end" oflag=seek_bytes conv=notrunc,fsync status=none
  done
}

# Unlike `sync`, this tells of a write that failed.
flush_disk() {
  full dd if=/dev/null of="$DISK" conv=notrunc,fsync status=none
}
