import { InputError } from '../common/errors.ts'
import { suggest } from '../common/suggest.ts'
import { quoted } from './names.ts'

const MAX_RULE_LENGTH = 1024
const KEYS = ['serial', 'wwn', 'model', 'vendor', 'size', 'rotational', 'transport', 'path', 'volume'] as const
const TRANSPORTS = 'nvme sata sas scsi virtio usb mmc fc iscsi nvme-of'.split(' ')
const UNITS = new Map([
  ['b', 1],
  ...['k', 'm', 'g', 't', 'p'].flatMap((prefix, index): [string, number][] => [
    [`${prefix}b`, 1000 ** (index + 1)],
    [`${prefix}ib`, 1024 ** (index + 1)],
  ]),
])
const OTHER_NAMES = new Map([
  ['sn', 'serial'],
  ['wwid', 'wwn'],
  ['name', 'path'],
  ['dev', 'path'],
  ['device', 'path'],
  ['rota', 'rotational'],
  ['tran', 'transport'],
  ['bus', 'transport'],
])
const PARTITION = /^\/dev\/(?:(?:sd|vd|xvd|hd)[a-z]+\d+|(?:nvme\d+n|mmcblk)\d+p\d+)$|-part\d+$/

export type Comparison = '=' | '>' | '<' | '>=' | '<='

export interface SizeTerm {
  key: 'size'
  comparison: Comparison
  bytes: number
  /** What the last digit written is worth. */
  precision: number
}

/** A `wwn` is bare lower-case hex, a `transport` lower case, and a `path` starts with /dev/. */
export type DiskTerm =
  | { key: 'serial' | 'wwn' | 'model' | 'vendor' | 'transport' | 'path' | 'volume'; value: string }
  | { key: 'rotational'; value: boolean }
  | SizeTerm

function refuse(term: string, fault: string, hint: string): InputError {
  return new InputError('bad-disk-rule', `${quoted(term)} ${fault}`, { hint })
}

/** Labels, lsblk, sysfs, smartctl and BMCs each spell the same number differently. */
export function normalizeWwn(text: string): string {
  return text
    .trim()
    .toLowerCase()
    .replace(/^(?:wwn-|nvme-)?(?:0x|naa\.|eui\.|uuid\.)?/, '')
    .replace(/[\s:-]/g, '')
}

function parseSize(term: string, comparison: Comparison, text: string): SizeTerm {
  const [, number, decimals = '', unit = ''] = /^(\d{1,18}(?:\.(\d{1,6}))?) *([a-z]*)$/i.exec(text) ?? []
  if (number === undefined) throw refuse(term, 'has no size', 'write it as size>=480GB or size=1.75TiB')
  const factor = UNITS.get(unit.toLowerCase())
  if (factor === undefined) {
    const prefix = /^[kmgtp]/i.exec(unit)?.[0].toUpperCase() ?? 'G'
    const hint = `write ${number}${prefix}B as on the disk's label, or ${number}${prefix}iB as lsblk counts`
    throw refuse(term, 'needs a decimal or binary unit', hint)
  }
  const bytes = Math.round(Number(number) * factor)
  return { key: 'size', comparison, bytes, precision: factor / 10 ** decimals.length }
}

function parsePath(term: string, text: string): DiskTerm {
  const folder = /^(?:pci|platform|acpi|ip|fc|xen|ccw|vmbus)-/.test(text) ? '/dev/disk/by-path/' : '/dev/'
  const value = text.startsWith('/') ? text : `${folder}${text}`
  if (!/^\/dev\/[\w#+.:=@/-]{1,250}$/.test(value) || (!text.startsWith('/') && /^[^/]*-/.test(value.slice(5)))) {
    throw refuse(term, 'is not a path such as /dev/sda', 'a link in /dev/disk/by-path or /dev/disk/by-id also works')
  }
  if (PARTITION.test(value)) throw refuse(term, 'is a partition', 'name the whole disk')
  if (/^\/dev\/disk\/(?!by-(?:id|path)\/.)/.test(value)) {
    throw refuse(term, 'does not name hardware', 'use a link in /dev/disk/by-path or /dev/disk/by-id')
  }
  return { key: 'path', value }
}

function parseValue(term: string, key: Exclude<DiskTerm['key'], 'size'>, value: string): DiskTerm {
  const lower = value.toLowerCase()
  switch (key) {
    case 'path':
      return parsePath(term, value)
    case 'wwn':
      if (/^(?:[\da-f]{16}){1,2}$/.test(normalizeWwn(value))) return { key, value: normalizeWwn(value) }
      throw refuse(term, 'is not a WWN of 16 or 32 hex digits', 'write it as wwn=0x5000c500a1b2c3d4')
    case 'rotational':
      if (/^(?:true|yes|1|false|no|0)$/.test(lower)) return { key, value: /^[ty1]/.test(lower) }
      throw refuse(term, 'is neither true nor false', 'write rotational=false for an SSD')
    case 'transport': {
      if (TRANSPORTS.includes(lower)) return { key, value: lower }
      const near = suggest(lower, TRANSPORTS)
      throw refuse(term, 'names no transport', near ? `did you mean ${near}?` : `use one of ${TRANSPORTS.join(', ')}`)
    }
    case 'serial':
      if (value.includes('*')) throw refuse(term, 'has a *', 'give the whole serial; only model and vendor take *')
  }
  return { key, value }
}

function parseTerm(term: string): DiskTerm {
  if (term.startsWith('/')) return parsePath(term, term)
  const [, word = term, comparison, rest = ''] = /^([\w-]+) *([<>]=?|!?=)=? *(.*)$/.exec(term) ?? []
  const key = KEYS.find((known) => known === word.toLowerCase())
  if (comparison === undefined) {
    // What a shell leaves of an unquoted size>1TB.
    if (key === 'size') throw refuse(term, 'has no value', "put the rule in quotes: --disk 'size>=480GB'")
    const device = /^(?:sd|vd|xvd)[a-z]+$|^nvme\d+n\d+$/.test(term)
    const hint = device ? `did you mean /dev/${term}?` : 'write terms such as serial=S3Z8NB0K or model=*EVO*,size<1TB'
    throw refuse(term, 'is not KEY=VALUE', hint)
  }
  if (key === undefined) {
    const near = OTHER_NAMES.get(word.toLowerCase()) ?? suggest(word, KEYS)
    throw refuse(term, 'has an unknown key', near ? `did you mean ${near}?` : `use one of ${KEYS.join(', ')}`)
  }
  const value = rest.replace(/^(["'])(.*)\1$/, '$2').trim()
  if (value === '') throw refuse(term, 'has no value', `write ${key}=VALUE`)
  if (comparison === '!=' || (comparison !== '=' && key !== 'size') || /^[<>=]/.test(value)) {
    throw refuse(term, 'has an unknown comparison', key === 'size' ? 'use =, >, <, >= or <=' : `write ${key}=VALUE`)
  }
  if (new RegExp(`[\\s;&](?:${KEYS.join('|')}) *[<>=]`, 'i').test(value)) {
    throw refuse(term, 'holds several terms', 'separate them with commas')
  }
  return key === 'size' ? parseSize(term, comparison as Comparison, value) : parseValue(term, key, value)
}

/** The terms of a `--disk` rule, all of which must hold. Throws an InputError, `bad-disk-rule`. */
export function parseDiskRule(rule: string): DiskTerm[] {
  const hint = 'write terms such as serial=S3Z8NB0K, with commas between them'
  if (rule.length > MAX_RULE_LENGTH) throw refuse(rule, `is longer than ${MAX_RULE_LENGTH} characters`, hint)
  if (/\p{Cc}/u.test(rule)) throw refuse(rule, 'holds a control character', hint)
  const texts = rule.split(',').map((term) => term.trim())
  // An empty term may be a variable that was not set, and dropping it would widen the rule.
  if (texts.includes('')) throw refuse(rule, 'has an empty term', hint)
  const terms = texts.map(parseTerm)
  const single = terms.map(({ key }) => key).filter((key) => !['size', 'model', 'vendor', 'path'].includes(key))
  const twice = single.find((key, index) => single.indexOf(key) !== index)
  if (twice) throw refuse(rule, `gives ${twice} twice`, 'all terms must hold for one disk, so give it once')
  return terms
}
