import { join } from 'node:path'
import { parseDocument } from 'yaml'
import { errorMessage, OperatorError } from '../common/errors.ts'
import type { Firmware } from '../netboot/contracts.ts'
import { readSmallFile } from './files.ts'
import { isObject } from './json.ts'
import { LIMITS } from './limits.ts'

/** A netboot image's metadata.yaml. Every value is a path in the image: relative, with no `.` or `..` segment. */
export interface NetbootMetadata {
  dhcpBootImageName?: string
  httpBootPath?: string
  loaders?: Partial<Record<Firmware, string>>
  ipxeScript?: string
}

const PATH_KEYS = ['dhcpBootImageName', 'httpBootPath', 'ipxeScript'] as const
const FIRMWARES: Firmware[] = ['bios', 'uefi-ia32', 'uefi-amd64', 'uefi-arm64']
// The most that one DHCP option carries.
const MAX_PATH_BYTES = 255

function invalid(fault: string): OperatorError {
  return new OperatorError('invalid-metadata', `metadata.yaml: ${fault}`, {
    hint: 'it holds lines such as "dhcpBootImageName: shimx64.efi" and "loaders: {bios: undionly.kpxe}"',
  })
}

function pathsAt<Key extends string>(
  mapping: Record<string, unknown>,
  keys: readonly Key[],
  prefix: string,
): Partial<Record<Key, string>> {
  const paths: Partial<Record<Key, string>> = {}
  for (const key of keys) {
    const value = mapping[key] ?? ''
    if (value === '') continue
    if (typeof value !== 'string') throw invalid(`${prefix}${key} must be a file name`)
    if (/\p{Cc}/u.test(value)) throw invalid(`${prefix}${key} holds a control character`)
    if (Buffer.byteLength(value) > MAX_PATH_BYTES) throw invalid(`${prefix}${key} is over ${MAX_PATH_BYTES} bytes long`)
    const segments = value.split('/').filter((segment) => segment !== '' && segment !== '.')
    if (segments.length === 0 || segments.includes('..') || value.includes('://')) {
      throw invalid(`${prefix}${key} must name a file inside the image`)
    }
    paths[key] = segments.join('/')
  }
  return paths
}

function parseYaml(text: string): unknown {
  try {
    const document = parseDocument(text, { merge: true, logLevel: 'error' })
    if (document.errors[0]) throw document.errors[0]
    return document.toJS()
  } catch (error) {
    throw invalid(errorMessage(error).replace(/:?\n.*/s, ''))
  }
}

export function parseMetadata(text: string): NetbootMetadata {
  const top = parseYaml(text) ?? {}
  if (!isObject(top)) throw invalid('expected a mapping of keys to file names')
  const metadata: NetbootMetadata = pathsAt(top, PATH_KEYS, '')
  if (top.loaders === undefined || top.loaders === null) return metadata
  if (!isObject(top.loaders)) throw invalid(`loaders must map ${FIRMWARES.join(', ')} to file names`)
  return { ...metadata, loaders: pathsAt(top.loaders, FIRMWARES, 'loaders.') }
}

function decode(bytes: Buffer): string {
  // Windows editors save UTF-16 with a byte order mark, which YAML allows.
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8'
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes)
  } catch {
    throw invalid(`not valid ${encoding.toUpperCase()} text`)
  }
}

/** The file is optional. */
export async function readMetadata(root: string): Promise<NetbootMetadata> {
  const bytes = await readSmallFile(join(root, 'metadata.yaml'), LIMITS.metadataBytes)
  return bytes ? parseMetadata(decode(bytes)) : {}
}
