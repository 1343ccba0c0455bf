# shellcheck shell=sh source-path=SCRIPTDIR
# The hardware report, from sysfs.
. "$HERE/disk-path.sh"

# pair KEY VALUE prints a field, unless the value is unknown. A device's own text cannot begin another field.
pair() {
  case $2 in
    '') ;;
    *[![:print:]]*) printf '\t%s=%s' "$1" "$(printf %s "$2" | tr -c ' -~' ' ')" ;;
    *) printf '\t%s=%s' "$1" "$2" ;;
  esac
}

# Sets `value` to the first line of the first of these files that has one.
read_value() {
  value=''
  for value_file; do
    # Some have no newline at the end, and some fail when they are read.
    { read -r value <"$value_file"; } 2>/dev/null || :
    [ -z "$value" ] || break
  done
}

# pair_from KEY FILE...
pair_from() {
  pair_key=$1
  shift
  read_value "$@"
  pair "$pair_key" "$value"
}

system_line() {
  printf system
  pair_from vendor /sys/class/dmi/id/sys_vendor
  pair_from model /sys/class/dmi/id/product_name
  pair_from serial /sys/class/dmi/id/product_serial
  pair_from uuid /sys/class/dmi/id/product_uuid
  if [ -d /sys/firmware/efi ]; then
    pair firmware uefi
    variable=/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c
    # Four bytes of attributes come before the value.
    pair secureBoot "$(od -A n -t u1 "$variable" 2>/dev/null | sed -n '1s/.* //p')"
  else
    pair firmware bios
  fi
  pair cpus "$(nproc)"
  read -r _ memory_kib _ </proc/meminfo
  pair memoryBytes $((memory_kib * 1024))
  echo
}

# modules_of SYSFS_PATH names the loaded modules that drive a device and the buses above it, separated by commas.
modules_of() {
  found='' folder=$1
  while [ "${folder#/sys/devices/}" != "$folder" ]; do
    if [ -e "$folder/driver/module/initstate" ]; then
      module=$(readlink "$folder/driver/module")
      found=$found,${module##*/}
    fi
    folder=${folder%/*}
  done
  printf %s "${found#,}"
}

# Whether a BIOS would start it: it has code, and the signature.
has_boot_code() {
  [ -b "/dev/${1##*/}" ] || return 1
  sector=$(dd if="/dev/${1##*/}" bs=512 count=1 2>/dev/null | od -A n -v -t x1 | tr -d ' \n')
  [ "${sector%55aa}" != "$sector" ] && [ "${sector#00000000}" = "$sector" ]
}

nic_lines() {
  for nic in /sys/class/net/*; do
    [ -e "$nic/device" ] || continue
    printf nic
    pair name "${nic##*/}"
    # A bond's members all show its MAC.
    pair_from mac "$nic/bonding_slave/perm_hwaddr" "$nic/address"
    pair modules "$(modules_of "$(readlink -f "$nic/device")")"
    pair_from linkUp "$nic/carrier"
    echo
  done
}

is_disk() {
  # Loop, RAM, LVM and RAID devices have no hardware behind them.
  [ -e "$1/device" ] && can_hold_system "$1"
}

can_hold_system() {
  case ${1##*/} in
    sr[0-9]* | fd[0-9]* | mmcblk*boot* | mmcblk*rpmb | mtdblock*) return 1 ;;
  esac
  read_value "$1/hidden"
  [ "$value" != 1 ] || return 1
  read_value "$1/size"
  [ "${value:-0}" != 0 ]
}

disk_serial() {
  read_value "$1/device/serial" "$1/serial"
  if [ -n "$value" ]; then
    printf %s "$value"
  elif [ -e "$1/device/vpd_pg80" ]; then
    # The page has a header of four bytes.
    tail -c +5 "$1/device/vpd_pg80" 2>/dev/null | tr -cd ' -~' | sed 's/^ *//; s/ *$//'
  fi
}

disk_line() {
  printf disk
  pair name "${1##*/}"
  read_value "$1/size"
  pair bytes $((value * 512))
  pair serial "$(disk_serial "$1")"
  pair_from wwn "$1/wwid" "$1/device/wwid"
  pair model "$(disk_model "$1")"
  read_value "$1/device/vendor"
  # A virtio device has a number there.
  case $value in
    0x*) ;;
    *) pair vendor "$value" ;;
  esac
  pair_from rotational "$1/queue/rotational"
  pair_from removable "$1/removable"
  pair_from readOnly "$1/ro"
  pair_from sectorBytes "$1/queue/logical_block_size"
  place=$(device_place "$1")
  pair transport "$(transport_of "$place")"
  pair path "$(by_path_name "$1" "$place")"
  pair modules "$(modules_of "$place")"
  if has_boot_code "$1"; then pair bootCode 1; fi
  echo
}

disk_model() {
  # SCSI cuts a SATA disk's model to 16 characters. All 40 are in its ATA page, in swapped pairs.
  if [ -e "$1/device/vpd_pg89" ]; then
    value=$(dd if="$1/device/vpd_pg89" bs=2 skip=57 count=20 conv=swab 2>/dev/null | tr -cd ' -~' | sed 's/ *$//')
  else
    value=''
  fi
  [ -n "$value" ] || read_value "$1/device/model" "$1/device/name"
  printf %s "$value"
}

hardware_report() {
  system_line
  nic_lines
  for block in /sys/block/*; do
    if is_disk "$block"; then disk_line "$block"; fi
  done
}
