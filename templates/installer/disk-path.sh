# shellcheck shell=sh
# How a disk is attached, read from its place under /sys/devices.

device_place() {
  # With native multipath, an NVMe disk hangs from a virtual subsystem, which links to the controllers.
  for controller in "$1"/device/nvme[0-9]*; do
    if [ -L "$controller" ]; then
      readlink -f "$controller"
      return
    fi
  done
  readlink -f "$1/device"
}

transport_of() {
  case $1 in
    */usb[0-9]*) echo usb ;;
    */nvme-fabrics/*) echo nvme-of ;;
    */nvme*) echo nvme ;;
    */ata[0-9]*) echo sata ;;
    */end_device-*) echo sas ;;
    */rport-*) echo fc ;;
    */session[0-9]*) echo iscsi ;;
    */host[0-9]*/target*) echo scsi ;;
    */virtio[0-9]*) echo virtio ;;
    */mmc_host/*) echo mmc ;;
  esac
}

# folder_of PLACE PREFIX cuts the place after its last folder whose name starts with the prefix and a digit.
folder_of() {
  echo "$1" | sed -n "s|^\\(.*/$2[0-9][^/]*\\).*|\\1|p"
}

controller_name() {
  pci='' behind_vmd=''
  for part in $(echo "$1" | tr / ' '); do
    case $part in
      pci*) ;;
      ????:??:??.?) pci=pci-$part ;;
      ?????:??:??.?) behind_vmd=-pci-$part ;;
    esac
  done
  if [ -n "$pci" ]; then
    echo "$pci$behind_vmd"
  else
    echo "$1" |
      sed -En 's#^/sys/devices/platform/(.*/)?([^/]+)/(ata|usb|virtio|mmc_host|host)[0-9]*(/.*)?$#platform-\2#p'
  fi
}

# The kernel numbers SCSI hosts across the machine; udev counts from each controller's first.
scsi_name() {
  host_folder=$(folder_of "$1" host)
  first_host=$host
  for sibling in "${host_folder%/*}"/host[0-9]*; do
    [ "${sibling##*/host}" -ge "$first_host" ] || first_host=${sibling##*/host}
  done
  echo "scsi-$((host - first_host)):$channel:$target:$lun"
}

ata_name() {
  port_folder=$(folder_of "$1" ata)
  read_value "$port_folder/ata_port/${port_folder##*/}/port_no"
  case $channel:$target in
    0:0) echo "ata-${value:?}" ;;
    0:*) echo "ata-$value.$target" ;;
    *) echo "ata-$value.$channel.0" ;;
  esac
}

sas_name() {
  end_device=$(folder_of "$1" end_device-)
  read_value "$end_device/sas_device/${end_device##*/}/phy_identifier"
  phy=$value
  expander=$(folder_of "$1" expander-)
  read_value "$expander/sas_device/${expander##*/}/sas_address"
  echo "sas-${value:+exp$value-}phy$phy-lun-$lun"
}

# by_path_name SYSFS_FOLDER PLACE prints the disk's name under /dev/disk/by-path, where it is known.
by_path_name() {
  controller=$(controller_name "$2")
  [ -n "$controller" ] || return 0
  IFS=: read -r host channel target lun <<END
${2##*/}
END
  case $(transport_of "$2") in
    nvme)
      read_value "$1/nsid"
      echo "$controller-nvme-$value"
      ;;
    usb)
      interface=${2%/host[0-9]*}
      echo "$controller-usb-0:${interface##*-}-$(scsi_name "$2")"
      ;;
    fc)
      read_value "${2%/*}/fc_transport/target$host:$channel:$target/port_name"
      echo "$controller-fc-$value-lun-$lun"
      ;;
    sata) echo "$controller-$(ata_name "$2")" ;;
    sas) echo "$controller-$(sas_name "$2")" ;;
    scsi) echo "$controller-$(scsi_name "$2")" ;;
    virtio | mmc) echo "$controller" ;;
  esac
}
