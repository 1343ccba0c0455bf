# shellcheck shell=sh
# Flatcar and Fedora CoreOS find their filesystems by label, on whichever disk.

# require_unique_label LABEL fails if a filesystem outside DISK has it: the first boot would fail, or use that one.
require_unique_label() {
  lsblk --raw --noheadings --paths --output NAME "${DISK:?}" >"${WORK:?}/own-devices"
  # blkid reads the disks, where lsblk knows only the labels that udev has seen. It ends with 2 if it finds none.
  full blkid -c /dev/null -o device -t "LABEL=$1" >"$WORK/labelled" || [ $? = 2 ]
  rival=$(grep -vxFf "$WORK/own-devices" "$WORK/labelled" | head -n 1)
  [ -z "$rival" ] ||
    fail "$rival is labelled $1, so the system on $DISK could take it for its own;" \
      'install on that disk instead, or wipe or relabel that filesystem'
}
