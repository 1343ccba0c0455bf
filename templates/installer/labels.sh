# shellcheck shell=sh
# Flatcar and Fedora CoreOS find their filesystems by label, on whichever disk.

# require_unique_label LABEL fails if a filesystem outside DISK has it: the first boot would fail, or use that one.
require_unique_label() {
  lsblk --raw --noheadings --output KNAME "${DISK:?}" >"${WORK:?}/own-devices"
  lsblk --raw --noheadings --output KNAME,LABEL >"$WORK/labels"
  rival=$(sed -n "s/ $1\$//p" "$WORK/labels" | grep -vxFf "$WORK/own-devices" | head -n 1)
  [ -z "$rival" ] ||
    fail "/dev/$rival is labelled $1, so the system on $DISK could take it for its own;" \
      'install on that disk instead, or wipe or relabel that filesystem'
}
