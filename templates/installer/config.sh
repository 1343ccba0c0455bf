# shellcheck shell=sh
# Puts the files of $WORK/config where the image's first boot looks for them.

edit_table() {
  sfdisk --quiet --no-reread --no-tell-kernel "$@"
}

# append_partition DEVICE NAME adds it at the very end, which leaves the root partition room to grow.
# Sets `new_start`, in bytes.
append_partition() {
  new_bytes=$((($(cat "$WORK"/config/* | wc -c) / MIB + 4) * MIB))
  new_end=$((DISK_BYTES / MIB * MIB - MIB))
  if [ "$TABLE" = gpt ]; then
    new_kind="type=EBD0A0A2-B9E5-4433-87C0-68B6B72699C7, name=$2"
  else
    new_kind=type=e
    # An MBR counts sectors in 32 bits.
    [ "$new_end" -lt $((2097151 * MIB)) ] || new_end=$((2097151 * MIB))
  fi
  new_start=$((new_end - new_bytes))
  echo "start=$((new_start / SECTOR_BYTES)), size=$((new_bytes / SECTOR_BYTES)), $new_kind" |
    edit_table --append --wipe never --wipe-partitions never "$1" >&2 || :
  # sfdisk ends with 0 when the table is full, so the table itself is asked.
  sfdisk --dump "$1" | grep -q "start= *$((new_start / SECTOR_BYTES)), size= *$((new_bytes / SECTOR_BYTES))," ||
    fail "there is no room for the $2 partition: $DISK must be $((new_bytes / MIB + 2)) MiB larger than the image," \
      'whose partition table must have a free entry'
}

# Tries the new partition on a sparse file that has the image's table and the disk's size.
check_room_for_config() {
  [ "$PROVISIONER" != none ] || return 0
  [ "$TABLE" != none ] || fail "the image has no partition table, so there is no place for $PROVISIONER's files"
  # Ignition may need no new partition, and a file has 512-byte sectors.
  if [ "$PROVISIONER" != cloud-init ] || [ "$SECTOR_BYTES" != 512 ]; then return 0; fi
  cp "$WORK/head" "$WORK/rehearsal"
  truncate -s "$DISK_BYTES" "$WORK/rehearsal"
  [ "$TABLE" != gpt ] || edit_table --relocate gpt-bak-std "$WORK/rehearsal" 2>/dev/null
  append_partition "$WORK/rehearsal" CIDATA
  rm "$WORK/rehearsal"
}

# new_filesystem LABEL sets `config_partition`.
new_filesystem() {
  append_partition "$DISK" "$1"
  read_partitions
  config_partition=''
  for candidate in $(partitions); do
    [ "$(cat "$DISK_SYS/${candidate#/dev/}/start")" != $((new_start / 512)) ] || config_partition=$candidate
  done
  [ -n "$config_partition" ] || fail "the kernel does not see the new $1 partition"
  zero_range "$new_start" "$new_bytes"
  mkfs.fat -n "$1" "$config_partition" >/dev/null
}

# copy_config FOLDER copies the files there, on `config_partition`.
copy_config() {
  mount_partition "$config_partition" rw
  mkdir -p "$MOUNTED/$1"
  for config_file in "$WORK"/config/*; do
    # A new file is for root alone; one that came with the image may not be.
    rm -f "$MOUNTED/$1/${config_file##*/}"
    full dd if="$config_file" of="$MOUNTED/$1/${config_file##*/}" bs="$MIB" conv=fsync status=none
  done
  umount "$MOUNTED"
}

place_seed() {
  # cloud-init could take a seed that came with the image for ours.
  for label in CIDATA cidata; do
    config_partition=$(partition_labelled "$label")
    [ -z "$config_partition" ] || wipefs --all --force --quiet "$config_partition"
  done
  new_filesystem CIDATA
  copy_config .
}

place_ignition() {
  config_partition=$(partition_labelled OEM)
  if [ -n "$config_partition" ]; then
    copy_config .
    return
  fi
  config_partition=$(partition_labelled boot)
  [ -n "$config_partition" ] || config_partition=$(partition_labelled ignition)
  [ -n "$config_partition" ] || new_filesystem ignition
  copy_config ignition
}

place_config() {
  [ "$PROVISIONER" != none ] || return 0
  step "placing the configuration for $PROVISIONER"
  read_partitions
  if [ "$PROVISIONER" = cloud-init ]; then place_seed; else place_ignition; fi
}
