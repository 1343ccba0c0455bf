import type { ErrorCode } from '../common/error-codes.ts'
import { type DiskTerm, parseDiskRule } from '../api/disk-rule.ts'
import type { ReportedDisk } from '../api/install-status.ts'
import { errorCode, OperatorError } from '../common/errors.ts'
import { matchesTerm } from './disk-match.ts'

/** By vendor and model. Not plain "Virtual disk", which is what hypervisors and RAID controllers call a real one. */
const VIRTUAL_MEDIA =
  /^(?:idrac|ilo|aten|avocent|openbmc|ami)\b|virtual[ _]?(?:cd|dvd|floppy|media|hdisk)|file-(?:stor|cd) gadget|vkvm/i

export function mediaKind({ vendor = '', model = '', transport, removable }: ReportedDisk): string | undefined {
  if (VIRTUAL_MEDIA.test(`${vendor} ${model}`.trim())) return 'virtual media'
  if (transport === 'usb') return 'USB'
  return removable ? 'removable' : undefined
}

function namesMedia(term: DiskTerm): boolean {
  return term.key === 'serial' || term.key === 'wwn' || (term.key === 'transport' && term.value === 'usb')
}

/** Size is not among the reasons: a disk that is too small still makes a rule ambiguous. */
function whyExcluded(disk: ReportedDisk, terms: DiskTerm[]): string | undefined {
  if (disk.readOnly) return 'read-only'
  if (disk.bytes === 0) return 'no medium'
  const failed = terms.find((term) => !matchesTerm(term, disk))
  if (failed) return `${failed.key} does not match`
  const kind = mediaKind(disk)
  return kind && !terms.some(namesMedia) ? `${kind}, so it must be named by serial, wwn or transport=usb` : undefined
}

function matching(disks: ReportedDisk[], terms: DiskTerm[]): ReportedDisk[] {
  return disks.filter((disk) => whyExcluded(disk, terms) === undefined)
}

function selectsOnly(rule: string, disk: ReportedDisk, disks: ReportedDisk[]): boolean {
  try {
    const matches = matching(disks, parseDiskRule(rule))
    return matches.length === 1 && matches[0] === disk
  } catch (error) {
    // Disks report serials and WWNs that no rule can spell.
    if (errorCode(error) === 'bad-disk-rule') return false
    throw error
  }
}

/** The most lasting rule that picks this disk and no other. */
function ruleFor(disk: ReportedDisk, disks: ReportedDisk[]): string | undefined {
  const term = (key: 'serial' | 'wwn' | 'path'): string[] => (disk[key] ? [`${key}=${disk[key]}`] : [])
  const identities = [...term('serial'), ...term('wwn')]
  const places = [...term('path'), `path=/dev/${disk.name}`]
  const both = places.flatMap((place) => [...identities, 'transport=usb'].map((identity) => `${identity},${place}`))
  return [...identities, ...places, ...both].find((rule) => selectsOnly(rule, disk, disks))
}

function asArgument(rule: string): string {
  return /^[\w=,./:+-]+$/.test(rule) ? rule : `'${rule.replaceAll("'", "'\\''")}'`
}

/** In the decimal units of a disk's label. */
export function labelSize(bytes: number): string {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(bytes, 1)) / 3))
  return `${Number((bytes / 1000 ** power).toPrecision(4))} ${['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}`
}

function describeDisk(disk: ReportedDisk, disks: ReportedDisk[], terms: DiskTerm[], minimumBytes: number): string {
  const facts = [labelSize(disk.bytes), disk.model ?? 'no model', disk.serial ? `serial ${disk.serial}` : 'no serial']
  const excluded = whyExcluded(disk, terms)
  const small = disk.bytes > 0 && disk.bytes < minimumBytes
  const rule = small ? undefined : ruleFor(disk, disks)
  const verdicts = [excluded ?? 'matches', small && 'too small', rule && `choose it with --disk ${asArgument(rule)}`]
  return `  ${disk.name} (${facts.join(', ')}): ${verdicts.filter(Boolean).join('; ')}`.replace(/\p{Cc}/gu, '?')
}

/**
 * The one disk that an install may overwrite. Otherwise throws an OperatorError that lists every disk, a line each:
 * `no-disk-matched`, `several-disks-matched` or `disk-too-small`.
 */
export function chooseDisk(disks: ReportedDisk[], rule: string | undefined, minimumBytes: number): ReportedDisk {
  const terms = rule === undefined ? [] : parseDiskRule(rule)
  const refuse = (code: ErrorCode, fault: string): OperatorError => {
    const lines = disks.map((disk) => describeDisk(disk, disks, terms, minimumBytes))
    const hint = 'set a rule with `metalman machine update NAME --disk RULE`, and install again'
    return new OperatorError(code, [`${fault}, so nothing was written:`, ...lines].join('\n'), { hint })
  }
  if (disks.length === 0) {
    const hint = 'check that its storage controller presents one, and that the netboot image has its driver'
    throw new OperatorError('no-disk-matched', 'the installer found no disk', { hint })
  }
  const matches = matching(disks, terms)
  const [disk] = matches
  if (!disk) throw refuse('no-disk-matched', rule ? `no disk matches the rule "${rule}"` : 'no disk is eligible')
  if (matches.length > 1) {
    const fault = rule ? `match the rule "${rule}"` : 'are eligible and there is no rule'
    throw refuse('several-disks-matched', `${matches.length} disks ${fault}`)
  }
  if (disk.bytes < minimumBytes) {
    const fault = `${disk.name} holds ${disk.bytes} bytes and the system needs ${minimumBytes}`
    throw refuse('disk-too-small', `${fault} (${labelSize(minimumBytes)})`)
  }
  return disk
}
