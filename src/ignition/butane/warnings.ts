// What is valid, but unlikely to be what its author meant.
import type { Path } from '../../common/yaml-documents.ts'
import type { Partition } from '../config.ts'
import type { Input } from '../input.ts'
import type { Context } from './context.ts'
import type { ButaneConfig } from './schema.ts'

const BOOT_DISK = '/dev/disk/by-id/coreos-boot-disk'
const MIN_ROOT_MIB = 8192
const IMAGE_PARTITIONS = new Map([
  ['BIOS-BOOT', 1],
  ['PowerPC-PReP-boot', 1],
  ['EFI-SYSTEM', 2],
  ['boot', 3],
  ['root', 4],
])
const [READ, WRITE, EXECUTE] = [4, 2, 1]
const [SETUID, SETGID, STICKY] = [0o4000, 0o2000, 0o1000]

function isUsualMode(mode: number, isDirectory: boolean): boolean {
  if (mode === 0) return true
  const [owner, group, others] = [(mode >> 6) & 7, (mode >> 3) & 7, mode & 7]
  const widensOutwards = group & ~owner || others & ~group
  const lacksRead = [owner, group, others].some((bits) => bits !== 0 && !(bits & READ))
  const executesUnevenly =
    (owner & EXECUTE && group && !(group & EXECUTE)) || (group & EXECUTE && others && !(others & EXECUTE))
  if (owner === 0 || widensOutwards || lacksRead || executesUnevenly) return false
  if (isDirectory) return Boolean(owner & EXECUTE && !(mode & SETUID) && (!(mode & (SETGID | STICKY)) || owner & WRITE))
  return !(mode & STICKY) && Boolean(!(mode & (SETUID | SETGID)) || (owner & EXECUTE && !(others & WRITE)))
}

export function warnOfDecimalModes({ storage }: ButaneConfig, context: Context): void {
  function check(mode: number | undefined, isDirectory: boolean, ...path: Path): void {
    if (mode === undefined || !/^[0-7]{1,4}$/.test(String(mode))) return
    if (isUsualMode(mode, isDirectory) || !isUsualMode(Number.parseInt(String(mode), 8), isDirectory)) return
    const message = `decimal ${mode} is the unusual mode 0${mode.toString(8)}; did you mean 0${mode}?`
    context.warn(['storage', ...path], message)
  }
  storage?.files?.forEach(({ mode }, index) => check(mode, false, 'files', index, 'mode'))
  storage?.directories?.forEach(({ mode }, index) => check(mode, true, 'directories', index, 'mode'))
  for (const [index, { fileMode, dirMode }] of storage?.trees?.entries() ?? []) {
    check(fileMode, false, 'trees', index, 'fileMode')
    check(dirMode, true, 'trees', index, 'dirMode')
  }
}

function rootWarning(root: Partition, partitions: Partition[]): [string, string] | undefined {
  if (root.sizeMiB) {
    return root.sizeMiB < MIN_ROOT_MIB ? ['sizeMiB', `root should have at least ${MIN_ROOT_MIB} MiB`] : undefined
  }
  if (partitions.every((other) => other === root || other.startMiB)) return undefined
  return ['label', 'root cannot grow, as another partition will start right after it; set size_mib or its start_mib']
}

/** About the partitions of the Fedora CoreOS image. `input` includes those of a mirror. */
export function warnOfPartitions(input: Input, context: Context): void {
  const { fcos } = context.dialect
  for (const [disk, { device, wipeTable, partitions = [] }] of input.config.storage?.disks?.entries() ?? []) {
    for (const [index, partition] of partitions.entries()) {
      const warn = (field: string, message: string): void => {
        const place = input.locate(['storage', 'disks', disk, 'partitions', index, field])
        context.diagnose({ ...place, severity: 'warning', message })
      }
      const { label, number } = partition
      const aboutRoot = fcos >= 3 && label === 'root' && rootWarning(partition, partitions)
      if (aboutRoot) warn(...aboutRoot)
      if (wipeTable || label === undefined) continue
      const expected = IMAGE_PARTITIONS.get(label)
      if (fcos >= 0 && expected && number !== expected) {
        warn('label', `this makes a second ${label} partition; to change the existing one, set number: ${expected}`)
      }
      if (fcos >= 6 && !number && device !== BOOT_DISK) {
        warn('number', 'a label does not find an existing partition; set number, or wipe_table on the disk')
      }
    }
  }
}
