import type { Path } from '../../common/yaml-documents.ts'
import type { Config, Disk, Filesystem, Partition, Raid } from '../config.ts'
import { type Checker, each, quote } from './checker.ts'
import { checkPath } from './validate-nodes.ts'

const GUID = /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i
const PARTITION_LABEL_BYTES = 36
/** Each filesystem format, with the bytes that its label can hold. */
const FORMATS = new Map(Object.entries({ ext4: 16, btrfs: 256, xfs: 12, vfat: 11, swap: 15, none: Infinity }))
const LEVELS_WITHOUT_SPARES = ['linear', 'raid0', '0', 'stripe']
const LEVELS_WITH_SPARES = ['raid1', '1', 'mirror', 'raid4', '4', 'raid5', '5', 'raid6', '6', 'raid10', '10']

export function checkLabel(label: string | undefined, limit: number, path: Path, check: Checker): void {
  const bytes = Buffer.byteLength(label ?? '')
  if (bytes > limit) check.error(path, `the label is ${bytes} bytes long, and at most ${limit} fit`)
}

function checkPartition(partition: Partition, path: Path, check: Checker): void {
  const { number, label, guid, typeGuid, startMiB, sizeMiB, shouldExist } = partition
  if (shouldExist === false && (guid || typeGuid || (label ?? startMiB ?? sizeMiB) !== undefined)) {
    check.error(path, 'a partition that should not exist takes a number, and no label, GUID, start or size')
  }
  if (!number && label === undefined) check.error(path, 'a partition needs a number or a label')
  checkLabel(label, PARTITION_LABEL_BYTES, [...path, 'label'], check)
  if (label?.includes(':')) check.error([...path, 'label'], 'a partition label cannot hold a colon')
  for (const [name, value] of Object.entries({ guid, typeGuid })) {
    if (value && !GUID.test(value))
      check.error([...path, name], 'a GUID looks like 01234567-89AB-CDEF-0123-456789ABCDEF')
  }
}

function checkOverlaps(partitions: [Partition, Path][], check: Checker): void {
  // A start of 0 means "wherever there is room", and a size of 0 "as much as there is".
  const extents = partitions.flatMap(([{ startMiB, sizeMiB }, path]) =>
    startMiB && sizeMiB !== undefined ? [{ start: startMiB, end: startMiB + Math.max(sizeMiB, 1), path }] : [],
  )
  let taken = -Infinity
  for (const { start, end, path } of extents.toSorted((a, b) => a.start - b.start)) {
    if (start < taken) check.error(path, `the partition starts at ${start} MiB, inside one that ends at ${taken} MiB`)
    taken = Math.max(taken, end)
  }
}

function checkDisk(disk: Disk, path: Path, check: Checker): void {
  checkPath(disk.device, [...path, 'device'], check)
  const partitions = [...each(disk.partitions, ...path, 'partitions')]
  const labelled = new Map<string, Partition>()
  for (const [partition, at] of partitions) {
    checkPartition(partition, at, check)
    if (partition.label === undefined) continue
    const earlier = labelled.get(partition.label)
    // With equal numbers as well they have one key, and are reported as duplicates.
    if (earlier && (earlier.number ?? 0) !== (partition.number ?? 0)) {
      check.error([...at, 'label'], `two partitions of this disk have the label ${quote(partition.label)}`)
    }
    labelled.set(partition.label, partition)
  }
  checkOverlaps(partitions, check)
  const unnumbered = partitions.find(([{ number }]) => !number)
  if (unnumbered && partitions.some(([{ shouldExist }]) => shouldExist === false)) {
    check.error(unnumbered[1], 'every partition needs a number when one on the same disk should not exist')
  }
}

function checkRaid({ name, level = '', spares, devices }: Raid, path: Path, check: Checker): void {
  if (!name) check.warn([...path, 'name'], 'an array without a name cannot be created')
  if (LEVELS_WITHOUT_SPARES.includes(level)) {
    if (spares) check.error([...path, 'level'], `RAID level ${level} cannot have spares`)
  } else if (!LEVELS_WITH_SPARES.includes(level)) {
    const fault = level ? `unknown RAID level ${quote(level)}` : 'a RAID level is required'
    check.error([...path, 'level'], `${fault}; use linear, raid0, raid1, raid4, raid5, raid6 or raid10`)
  }
  if (!devices?.length) check.error([...path, 'devices'], 'an array needs devices')
  for (const [device, at] of each(devices, ...path, 'devices')) checkPath(device, at, check)
}

function checkFilesystem(filesystem: Filesystem, disk: Disk | undefined, path: Path, check: Checker): void {
  const { device, format, label, uuid, wipeFilesystem, options, mountOptions } = filesystem
  checkPath(device, [...path, 'device'], check)
  if (filesystem.path) checkPath(filesystem.path, [...path, 'path'], check)
  if (format) {
    if (!FORMATS.has(format)) {
      check.error([...path, 'format'], `unknown format ${quote(format)}; use one of ${[...FORMATS.keys()].join(', ')}`)
    }
    if (format === 'none') check.needs('3.3.0', [...path, 'format'], 'format "none"')
    checkLabel(label, FORMATS.get(format) ?? Infinity, [...path, 'label'], check)
  } else if (filesystem.path || label || uuid || wipeFilesystem || options?.length || mountOptions?.length) {
    check.error([...path, 'format'], 'a format is required for a filesystem with a path, label, UUID, options or wipe')
  }
  if (disk?.partitions?.length) {
    check.warn([...path, 'device'], `a filesystem on all of ${quote(device)} overwrites the partitions made on it`)
  } else if (disk?.wipeTable && !wipeFilesystem) {
    check.warn([...path, 'device'], `wiping the partition table of ${quote(device)} also destroys this filesystem`)
  }
}

/** Disks, RAID arrays and filesystems. */
export function checkDisks({ storage = {} }: Config, check: Checker): void {
  for (const [disk, path] of each(storage.disks, 'storage', 'disks')) checkDisk(disk, path, check)
  for (const [raid, path] of each(storage.raid, 'storage', 'raid')) checkRaid(raid, path, check)
  const disks = new Map(storage.disks?.map((disk) => [disk.device, disk]))
  for (const [filesystem, path] of each(storage.filesystems, 'storage', 'filesystems')) {
    checkFilesystem(filesystem, disks.get(filesystem.device), path, check)
  }
}
