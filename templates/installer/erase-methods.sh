# shellcheck shell=sh disable=SC2034 # `tool` and `percent` are for erase-disk's report
# The ways to erase DISK. Each `try_` function calls `attempt` for what the drive supports, best first.

POLL_SECONDS=2
# So many failed readings of a drive's status in a row, and its outcome counts as unknown.
MAX_UNREAD=150
OVERWRITE_BYTES=$((1024 * ${MIB:?}))
# An interrupted security erase leaves the drive locked with it.
ATA_PASSWORD=metalman

# number_at FILE OFFSET BYTES
number_at() {
  od -A n -t "u$3" -j "$2" -N "$3" "$1" | tr -d ' '
}

# await_drive STATUS_FUNCTION, which sets `drive` to `busy`, `erased` or `failed`, and perhaps `percent`.
await_drive() {
  unread=0
  while :; do
    drive=busy
    if "$1"; then unread=0; else unread=$((unread + 1)); fi
    [ "$drive" != erased ] || return 0
    [ "$drive" != failed ] || fail 'the drive reports a failure'
    [ "$unread" -lt "$MAX_UNREAD" ] || fail 'the drive no longer tells its status'
    publish erasing
    sleep "$POLL_SECONDS"
  done
}

nvme_status() {
  nvme sanitize-log "${DISK:?}" --output-format=binary >"${OWN:?}/status" && [ -s "$OWN/status" ] || return
  percent=$(($(number_at "$OWN/status" 0 2) * 100 / 65536))
  case $(($(number_at "$OWN/status" 2 2) & 7)) in
    1 | 4) drive=erased ;;
    2) ;;
    *) drive=failed ;;
  esac
}

nvme_sanitize() {
  nvme sanitize "$DISK" "--sanact=$1" && await_drive nvme_status
}

# Not every drive lists those that are attached elsewhere.
has_one_namespace() {
  { nvme list-ns "$DISK" --all 2>/dev/null || nvme list-ns "$DISK"; } >"$OWN/namespaces" &&
    [ "$(grep -c ':0x' "$OWN/namespaces")" = 1 ]
}

try_nvme() {
  tool=$(nvme version | head -n 1)
  if ! nvme id-ctrl "$DISK" --output-format=binary >"$OWN/identity"; then
    remark 'the drive does not say what it supports'
    return
  fi
  oacs=$(number_at "$OWN/identity" 256 2) sanicap=$(number_at "$OWN/identity" 328 4)
  fna=$(number_at "$OWN/identity" 524 1)
  if ! has_one_namespace; then
    remark 'the drive has other namespaces, so no command for the whole drive was used'
    [ $((fna & 3)) = 0 ] || return 0
    sanicap=0
  fi
  [ $((sanicap & 1)) = 0 ] || attempt nvme-sanitize-crypto nvme_sanitize 4
  [ $((sanicap & 2)) = 0 ] || attempt nvme-sanitize-block nvme_sanitize 2
  [ $((sanicap & 4)) = 0 ] || attempt nvme-sanitize-overwrite nvme_sanitize 3
  [ $((oacs & 2)) != 0 ] || return 0
  # The default limit of ten minutes would reset a drive that is still at work.
  set -- --force --timeout=86400000
  [ $((fna & 4)) = 0 ] || attempt nvme-format-crypto nvme format "$DISK" --ses=2 "$@"
  attempt nvme-format nvme format "$DISK" --ses=1 "$@"
}

ata_status() {
  hdparm --sanitize-status "$DISK" >"$OWN/status" || return
  percent=$(sed -n 's/.*Progress:.*(\([0-9]*\)%).*/\1/p' "$OWN/status")
  if grep -qi 'In Process' "$OWN/status"; then return 0; fi
  if grep -qi 'Without Error' "$OWN/status"; then drive=erased; else drive=failed; fi
}

ata_sanitize() {
  hdparm --yes-i-know-what-i-am-doing "$1" "$DISK" && await_drive ata_status
}

# ata_security LINE, such as `not frozen`.
ata_security() {
  hdparm -I "$DISK" | sed -n '/^Security:/,/^[A-Z]/p' | tr -s '\t ' ' ' | grep -qx " $1 *"
}

ata_unlock() {
  hdparm --user-master u --security-unlock "$ATA_PASSWORD" "$DISK" || :
  hdparm --user-master u --security-disable "$ATA_PASSWORD" "$DISK" || :
} >/dev/null 2>&1

ata_secure_erase() {
  hdparm --user-master u --security-set-pass "$ATA_PASSWORD" "$DISK" || return
  hdparm --user-master u "$1" "$ATA_PASSWORD" "$DISK" && ata_security 'not enabled' && return
  ata_unlock
  return 1
}

try_ata() {
  tool=$(hdparm -V)
  if ! hdparm -I "$DISK" >"$OWN/identity"; then
    remark 'the drive does not say what it supports'
    return
  fi
  if ata_security enabled; then ata_unlock; fi
  ! ata_security locked || fail 'it is locked with a password of its own'
  ! grep -q CRYPTO_SCRAMBLE_EXT "$OWN/identity" || attempt ata-sanitize-crypto ata_sanitize --sanitize-crypto-scramble
  ! grep -q BLOCK_ERASE_EXT "$OWN/identity" || attempt ata-sanitize-block ata_sanitize --sanitize-block-erase
  ata_security supported || return 0
  if ata_security frozen; then
    remark 'the firmware has frozen its security erase'
  elif ata_security 'supported: enhanced erase'; then
    attempt ata-secure-erase-enhanced ata_secure_erase --security-erase-enhanced
  else
    attempt ata-secure-erase ata_secure_erase --security-erase
  fi
}

# A SCSI drive tells what it supports by refusing the rest. sg_sanitize waits for the end.
try_scsi() {
  tool="sg_sanitize $(sg_sanitize --version 2>&1)"
  attempt scsi-sanitize-crypto sg_sanitize --quick --crypto "$DISK"
  attempt scsi-sanitize-block sg_sanitize --quick --block "$DISK"
  attempt scsi-sanitize-overwrite sg_sanitize --quick --overwrite --zero "$DISK"
}

overwrite() {
  offset=0
  while [ "$offset" -lt "${DISK_BYTES:?}" ]; do
    stop_if_cancelled
    left=$((DISK_BYTES - offset))
    zero_range "$offset" $((left < OVERWRITE_BYTES ? left : OVERWRITE_BYTES)) || return
    percent=$((offset * 100 / DISK_BYTES)) offset=$((offset + OVERWRITE_BYTES))
    publish erasing
  done
  flush_disk
}
