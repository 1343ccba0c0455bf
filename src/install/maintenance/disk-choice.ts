// Which disks an erasure takes, and which of a drive's commands are tried. No I/O.
import { type DiskTerm, parseDiskRule } from '../../api/disk-rule.ts'
import { installedSystemOf } from '../../api/install.ts'
import type { ReportedDisk } from '../../api/install-status.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { matchesTerm } from '../disk-match.ts'
import { labelSize, mediaKind } from '../disk-rule.ts'

const OF_A_NETWORK = ['fc', 'iscsi', 'nvme-of']

export interface DiskChoice {
  chosen: ReportedDisk[]
  spared: { disk: ReportedDisk; why: string }[]
}

function whySpared(disk: ReportedDisk, terms: DiskTerm[], filesystem: string | undefined): string | undefined {
  if (disk.readOnly) return 'read-only'
  if (disk.bytes === 0) return 'no medium'
  const failed = terms.find((term) => !matchesTerm(term, disk))
  if (failed) return `${failed.key} does not match`
  if (terms.some(({ key }) => key === 'serial' || key === 'wwn')) return undefined
  const kind = filesystem
    ? `holds ${filesystem}`
    : OF_A_NETWORK.includes(disk.transport ?? '') && 'of a storage network'
  const media = mediaKind(disk)
  const isNamed = media === 'USB' && terms.some(({ key }) => key === 'transport')
  const reason = kind || (!isNamed && media)
  return reason ? `${reason}, and not named by serial or wwn` : undefined
}

/** `shared` has the cluster filesystem of each disk that has one, by name. */
export function chooseDisksToErase(
  disks: ReportedDisk[],
  rule: string | undefined,
  shared = new Map<string, string>(),
): DiskChoice {
  const terms = rule === undefined ? [] : parseDiskRule(rule)
  const isVague = terms.some((term) => term.key === 'wwn' && disks.filter((one) => matchesTerm(term, one)).length > 1)
  const vague = isVague ? 'several disks match that wwn; give all its digits, or a serial' : ''
  const verdicts = disks.map((disk) => ({ disk, why: whySpared(disk, terms, shared.get(disk.name)) ?? vague }))
  return { chosen: verdicts.flatMap(({ disk, why }) => (why ? [] : disk)), spared: verdicts.filter(({ why }) => why) }
}

export function describeChoice({ chosen, spared }: DiskChoice): string {
  const named = ({ name, bytes, serial }: ReportedDisk): string =>
    `${name} (${[labelSize(bytes), serial].filter(Boolean).join(', ')})`
  const rest = spared.map(({ disk, why }) => `; not ${named(disk)}: ${why}`)
  return `${chosen.map(named).join(', ') || 'no disk'}${rest.join('')}`
}

/** A USB bridge or a RAID controller may pass a command on in part, or to other drives. */
export function commandFamily({ transport, vendor }: ReportedDisk): 'nvme' | 'ata' | 'scsi' | 'none' {
  if (transport === 'nvme') return 'nvme'
  if (transport === 'sata' || (vendor === 'ATA' && (transport === 'sas' || transport === 'scsi'))) return 'ata'
  return transport === 'sas' ? 'scsi' : 'none'
}

/** Only if the disk of its system is known for sure, and is there. Names such as sda change between boots. */
export function sparesSystem({ status }: Machine, { spared }: DiskChoice): boolean {
  const path = installedSystemOf(status)?.disk
  const own = status?.hardware?.disks.find(({ name }) => `/dev/${name}` === path)
  const isOwn = ({ serial, wwn }: ReportedDisk): boolean => serial === own?.serial && wwn === own?.wwn
  return Boolean(own?.serial ?? own?.wwn) && spared.some(({ disk }) => isOwn(disk))
}
