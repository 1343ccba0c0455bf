// The installer's side of the protocol is a shell script, so everything is lines of `key=value`.
import type { IncomingMessage } from 'node:http'
import type { ReportedDisk, ReportedHardware } from '../api/install-status.ts'
import { normalizeMac } from '../api/names.ts'
import type { FoundInstall } from './marks.ts'

const MAX_BODY_BYTES = 2 ** 20
const MAX_VALUE_LENGTH = 1024
const MAX_DEVICES = 1024
const KERNEL_NAME = /^[a-z][\w.-]{0,31}$/

type Fields = Map<string, string>

/** Undefined if it is over the limit. */
export async function readBody(request: IncomingMessage): Promise<string | undefined> {
  const chunks: Buffer[] = []
  let size = 0
  for await (const chunk of request as AsyncIterable<Buffer>) {
    size += chunk.length
    if (size <= MAX_BODY_BYTES) chunks.push(chunk)
  }
  return size <= MAX_BODY_BYTES ? Buffer.concat(chunks).toString() : undefined
}

export function oneLine(text: string): string {
  return text
    .replace(/\p{Cc}+/gu, ' ')
    .trim()
    .slice(0, MAX_VALUE_LENGTH)
}

export function formatFields(fields: Record<string, string | number | undefined>): string {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined)
  return given.map(([key, value]) => `${key}=${String(value).replaceAll('\n', ' ')}\n`).join('')
}

export function parseFields(items: string[]): Fields {
  const pairs = items.map((item) => [item.split('=', 1)[0] ?? '', oneLine(item.replace(/^[^=]*=?/, ''))] as const)
  return new Map(pairs.filter(([, value]) => value !== ''))
}

export function numberIn(fields: Fields, key: string): number | undefined {
  return /^\d{1,16}$/.test(fields.get(key) ?? '') ? Number(fields.get(key)) : undefined
}

function flagIn(fields: Fields, key: string): boolean | undefined {
  return fields.has(key) ? fields.get(key) === '1' : undefined
}

function textsIn<K extends string>(fields: Fields, ...keys: K[]): Partial<Record<K, string>> {
  return Object.fromEntries(keys.map((key) => [key, fields.get(key)])) as Partial<Record<K, string>>
}

function diskOf(fields: Fields): ReportedDisk | undefined {
  const [name = '', bytes] = [fields.get('name'), numberIn(fields, 'bytes')]
  if (!KERNEL_NAME.test(name) || bytes === undefined) return undefined
  return {
    name,
    bytes,
    ...textsIn(fields, 'serial', 'wwn', 'model', 'vendor', 'transport', 'path'),
    rotational: flagIn(fields, 'rotational'),
    removable: flagIn(fields, 'removable'),
    readOnly: flagIn(fields, 'readOnly'),
    sectorBytes: numberIn(fields, 'sectorBytes'),
    modules: fields.get('modules')?.split(','),
    bootCode: flagIn(fields, 'bootCode'),
  }
}

/** Undefined if a disk cannot be read: leaving it out could make an ambiguous choice look certain. */
export function parseHardware(body: string): ReportedHardware | undefined {
  const rows = body.split('\n').map((line) => line.split('\t'))
  const ofKind = (kind: string): Fields[] => rows.filter(([first]) => first === kind).map(parseFields)
  const [system = new Map<string, string>()] = ofKind('system')
  const disks = ofKind('disk').map(diskOf)
  if (disks.length > MAX_DEVICES || !disks.every((disk) => disk !== undefined)) return undefined
  const nics = ofKind('nic').flatMap((fields) => {
    const mac = normalizeMac(fields.get('mac') ?? '')
    return mac
      ? {
          name: fields.get('name') ?? '',
          mac,
          linkUp: flagIn(fields, 'linkUp'),
          modules: fields.get('modules')?.split(','),
        }
      : []
  })
  return {
    ...textsIn(system, 'vendor', 'model', 'serial', 'uuid'),
    firmware: (['uefi', 'bios'] as const).find((each) => each === system.get('firmware')),
    secureBoot: flagIn(system, 'secureBoot'),
    cpus: numberIn(system, 'cpus'),
    memoryBytes: numberIn(system, 'memoryBytes'),
    nics: nics.slice(0, MAX_DEVICES),
    disks,
  }
}

/** The fields of each line of that kind. */
export function linesOfKind(body: string, kind: string): Fields[] {
  return body.split('\n').flatMap((line) => (line.startsWith(`${kind}\t`) ? parseFields(line.split('\t')) : []))
}

/** The `install` lines of a hardware report. */
export function parseInstalls(body: string): FoundInstall[] {
  return linesOfKind(body, 'install').map((one) => ({ disk: one.get('disk') ?? '?', mark: one.get('mark') }))
}
