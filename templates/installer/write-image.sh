# shellcheck shell=sh source-path=SCRIPTDIR
# Writes a disk image chunk by chunk, so that memory holds one chunk however large the image is.
. "$HERE/config.sh"
. "$HERE/adapt.sh"

# The boot code and the partition table. They go last, so that half a system never boots.
HEAD_BYTES=65536
CHUNK_TRIES=4

# fetch_chunk OFFSET LENGTH SHA256 leaves it, checked, in $WORK/chunk.
fetch_chunk() {
  [ "$3" != "$chunk_in_hand" ] || return 0
  chunk_tries=0
  while [ "$chunk_tries" -lt "$CHUNK_TRIES" ]; do
    request "$WORK/chunk" "$HTTP_URL/install/files/data" --range "$1-$(($1 + $2 - 1))" --max-filesize $((33 * MIB))
    full sha256sum "$WORK/chunk" >"$WORK/digest"
    read -r chunk_in_hand _ <"$WORK/digest"
    [ "$chunk_in_hand" != "$3" ] || return 0
    say "the chunk at byte $1 arrived damaged"
    chunk_tries=$((chunk_tries + 1))
  done
  fail "the image is corrupt: the chunk at byte $1 has SHA-256 $chunk_in_hand, not $3, in $CHUNK_TRIES downloads"
}

# head_has OFFSET HEX
head_has() {
  [ "$(od -A n -t x1 -j "$1" -N $((${#2} / 2)) "$WORK/head" | tr -d ' ')" = "$2" ]
}

# Sets TABLE to gpt, dos or none. A table counts in sectors, so it is nonsense on a disk with another size of them.
check_table() {
  efi_part=4546492050415254
  if head_has 512 "$efi_part"; then
    TABLE=gpt table_sector=512
  elif head_has 4096 "$efi_part"; then
    TABLE=gpt table_sector=4096
  elif head_has 510 55aa; then
    TABLE=dos table_sector=512
  else
    TABLE=none table_sector=$SECTOR_BYTES
  fi
  [ "$table_sector" = "$SECTOR_BYTES" ] ||
    fail "the image is made for $table_sector-byte sectors, but $DISK has $SECTOR_BYTES-byte sectors;" \
      'choose another image or disk'
}

# Finds what can be found while the disk still has its contents. Sets IMAGE_BYTES.
check_image() {
  step 'checking the image'
  request "$WORK/layout" "$HTTPS_URL/install/layout"
  awk -v head="$HEAD_BYTES" -v sector="$SECTOR_BYTES" -f "$HERE/layout.awk" "$WORK/layout" >"$WORK/work"
  read -r _ IMAGE_BYTES <"$WORK/work"
  [ "$IMAGE_BYTES" -le "$DISK_BYTES" ] || fail "the image has $IMAGE_BYTES bytes, but $DISK has only $DISK_BYTES"
  : >"$WORK/head"
  chunk_in_hand=''
  while read -r action first second third; do
    case $action in
      size) ;;
      fetch) [ -n "$chunk_in_hand" ] || fetch_chunk "$first" "$second" "$third" ;;
      head) head -c "$first" "$WORK/chunk" >"$WORK/head" ;;
      *) break ;;
    esac
  done <"$WORK/work"
  truncate -s "$HEAD_BYTES" "$WORK/head"
  check_table
  check_room_for_config
}

write_body() {
  step "writing the image to $DISK"
  reached=0
  while read -r action first second third; do
    case $action in
      fetch) fetch_chunk "$first" "$second" "$third" ;;
      zero)
        zero_range "$first" "$second"
        advance $((first + second))
        ;;
      copy)
        # Past the page cache: memory stays flat, and a write that fails does so here.
        full dd if="$WORK/chunk" of="$DISK" bs="$MIB" skip="$first" seek="$second" count="$third" \
          iflag=skip_bytes,count_bytes oflag=seek_bytes,direct conv=notrunc status=none
        advance $((second + third))
        ;;
    esac
  done <"$WORK/work"
  flush_disk
}

# A chunk's holes are zeroed before its extents are copied, so positions do not come in order.
advance() {
  [ "$1" -gt "$reached" ] || return 0
  reached=$(($1 < IMAGE_BYTES ? $1 : IMAGE_BYTES))
  progress "$reached" "$IMAGE_BYTES"
}

write_system() {
  check_image
  clear_disk
  write_body

  step 'writing the partition table'
  # Without its configuration, the system would boot with no keys and no address.
  trap 'zero_range 0 "$HEAD_BYTES"' EXIT
  full dd if="$WORK/head" of="$DISK" bs="$HEAD_BYTES" conv=notrunc,fsync status=none
  [ "$TABLE" != gpt ] || edit_table --relocate gpt-bak-std "$DISK"
  [ "$TABLE" = none ] || adapt_system
  place_config
  trap - EXIT
  progress "$IMAGE_BYTES" "$IMAGE_BYTES"
}
