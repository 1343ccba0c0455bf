# Checks an image's layout and turns it into work, a line for each process that it takes:
#   size BYTES
#   fetch OFFSET LENGTH SHA256
#   zero DISK_OFFSET LENGTH
#   copy CHUNK_OFFSET DISK_OFFSET LENGTH
# The disk's first `head` bytes are left out; a chunk that holds them has the line `head LENGTH`.

function refuse(reason) {
  print "line " NR " of the image's layout " reason >"/dev/stderr"
  refused = 1
  exit 1
}

function print_zeroing(    piece) {
  # In pieces, so that there is progress to report.
  for (; zero_from < zero_to; zero_from += piece) {
    piece = zero_to - zero_from < 1024 * MIB ? zero_to - zero_from : 1024 * MIB
    printf "zero %.0f %.0f\n", zero_from, piece
  }
}

# Zeroing across a short extent, before it is copied, is quicker than starting another process.
function hole(from, to) {
  if (from < head) from = head
  if (from >= to) return
  if (zero_from == zero_to || from - zero_to > MIB) {
    print_zeroing()
    zero_from = from
  }
  zero_to = to
}

function end_chunk() {
  if (used != chunk_bytes) refuse("follows a chunk that its extents do not fill")
  print_zeroing()
  printf "%s", copies
  copies = ""
}

BEGIN {
  MIB = 1048576
  zero_from = zero_to = position = used = chunk_bytes = 0
}

NR == 1 && /^size [0-9]+$/ {
  size = $2 + 0
  print
  next
}

size && /^chunk [0-9]+ [0-9]+ [0-9a-f]+$/ && length($4) == 64 {
  end_chunk()
  used = 0
  chunk_bytes = $3 + 0
  if (chunk_bytes < 1 || chunk_bytes > 32 * MIB) refuse("has a chunk that is empty or over 32 MiB")
  print "fetch", $2, $3, $4
  next
}

size && /^extent [0-9]+ [0-9]+$/ {
  offset = $2 + 0
  bytes = $3 + 0
  if (offset < position || offset % head || offset + bytes > size || used + bytes > chunk_bytes) {
    refuse("has an extent that is out of place")
  }
  hole(position, offset)
  held = offset > 0 ? 0 : bytes < head ? bytes : head
  if (held) print "head", held
  if (bytes > held) copies = copies sprintf("copy %.0f %.0f %.0f\n", used + held, offset + held, bytes - held)
  used += bytes
  position = offset + bytes
  next
}

{ refuse("cannot be read") }

END {
  if (refused) exit 1
  if (!size) refuse("gives no size")
  end_chunk()
  if (position < size) hole(position, size + (sector - size % sector) % sector)
  print_zeroing()
}
