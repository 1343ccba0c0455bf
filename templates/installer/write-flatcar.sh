# shellcheck shell=sh source-path=SCRIPTDIR
# Installs Flatcar by its own installer, with serve-pxe as its mirror.
. "$HERE/labels.sh"

# An empty -o keeps the live system's OEM name out of the image's name.
run_flatcar_install() {
  flatcar-install -d "${DISK:?}" -b "$files_url" -V "${VERSION:?}" -o '' -k "$WORK/signing-key.asc" "$@"
}

write_system() {
  step "checking that Flatcar ${VERSION:?} can be installed"
  [ "${SECTOR_BYTES:?}" = 512 ] ||
    fail "Flatcar is made for 512-byte sectors, but $DISK has $SECTOR_BYTES-byte sectors; choose another system or disk"
  require_unique_label ROOT
  require_unique_label OEM
  files_url=${HTTP_URL:?}/install/files
  request "$WORK/signing-key.asc" "$files_url/signing-key.asc"
  request "$WORK/answer" "$files_url/$VERSION/flatcar_production_image.bin.bz2" --head
  set --
  [ "${PROVISIONER:?}" = none ] || set -- -i "$WORK/config/config.ign"
  run_flatcar_install "$@" -y >/dev/null

  clear_disk
  step "writing Flatcar $VERSION to $DISK"
  run_flatcar_install "$@"
}
