import { gunzipSync } from 'node:zlib'
import { isMap, isScalar, LineCounter, parseDocument } from 'yaml'
import { InputError } from '../common/errors.ts'
import type { Source } from '../ignition/input.ts'
import { headerParameter, type MimePart, parseMime } from './mime.ts'

const MAX_CLOUD_CONFIG_MIB = 16
export const CLOUD_CONFIG = 'text/cloud-config'
export const BOOTHOOK = 'text/cloud-boothook'
const SCRIPT = 'text/x-shellscript'
const JINJA = 'text/jinja2'

/** Longer prefixes first, as cloud-init tries them. */
const TYPES_BY_PREFIX = Object.entries({
  '#cloud-config-archive': 'text/cloud-config-archive',
  '#cloud-config-jsonp': 'text/cloud-config-jsonp',
  '#cloud-config': CLOUD_CONFIG,
  '#cloud-boothook': BOOTHOOK,
  '#part-handler': 'text/part-handler',
  '#include-once': 'text/x-include-once-url',
  '#include': 'text/x-include-url',
  '## template: jinja': JINJA,
  '#!': SCRIPT,
})

/** In cloud-init's merge, a null in place of one of these swallows the other configs' lists. */
const LIST_KEYS = ['runcmd', 'bootcmd', 'write_files', 'users', 'ssh_authorized_keys', 'packages']

export interface UserDataPart extends MimePart {
  name: string
  /** The top-level keys, if this is a cloud-config or a template of one. */
  keys?: string[]
}

function typeOf(text: string): string | undefined {
  const start = text.trimStart().slice(0, 32).toLowerCase()
  const type = TYPES_BY_PREFIX.find(([prefix]) => start.startsWith(prefix))?.[1]
  // Linters put a document marker above the header. cloud-init is told each part's type, so it does not mind.
  return type ?? (/^---\s+#cloud-config\s/.test(start) ? CLOUD_CONFIG : undefined)
}

function isMime(text: string): boolean {
  return /^(?:content-type|mime-version|from)[: ]/i.test(text) && /^content-type:/im.test(text.slice(0, 4096))
}

/** Whether a config is written for cloud-init, as its first line tells. */
export function isUserData(text: string): boolean {
  return typeOf(text) !== undefined || isMime(text.trimStart())
}

function refuse(place: string, fault: string, hint?: string): InputError {
  return new InputError('invalid-config', `${place}: ${fault}`, { hint })
}

/** The YAML is only looked at. What cloud-init gets is the text as written. */
function checkCloudConfig(name: string, text: string): string[] {
  if (text.length > MAX_CLOUD_CONFIG_MIB * 2 ** 20) {
    throw refuse(name, `is over the limit of ${MAX_CLOUD_CONFIG_MIB} MiB`, 'let the machine download large files')
  }
  const lineCounter = new LineCounter()
  const place = (offset = 0): string => `${name}:${lineCounter.linePos(offset).line}:${lineCounter.linePos(offset).col}`
  const options = { version: '1.1', lineCounter, prettyErrors: false, uniqueKeys: false } as const
  const { contents, errors } = parseDocument(text, options)
  // cloud-init's parser lets quoted text and brackets continue at any indentation, which this one reports as errors.
  const error = errors[0]
  if (error && !isOnlyIndentation(text, error.message)) {
    // The parser's own message may quote a password.
    throw refuse(place(error.pos[0]), `is not valid YAML (${error.code.toLowerCase().replaceAll('_', ' ')})`)
  }
  if (error) return keysByLine(text)
  if (contents === null || (isScalar(contents) && contents.value === null)) return []
  if (!isMap(contents)) throw refuse(place(contents.range[0]), 'a cloud-config must be a mapping of keys to values')
  return contents.items.map(({ key, value }) => {
    const word = isScalar(key) ? String(key.value) : ''
    if (LIST_KEYS.includes(word) && (value === null || (isScalar(value) && value.value === null))) {
      throw refuse(place(key.range[0]), `${word} has no value`, 'remove the key, or give it a list')
    }
    return word
  })
}

/** Whether what seems unclosed is closed further on, going by the count of its quotes or brackets. */
function isOnlyIndentation(text: string, message: string): boolean {
  const count = (character: string): number => text.split(character).length - 1
  const quote = /^Missing closing (["'])/.exec(message)?.[1]
  if (quote) return (count(quote) - count(`\\${quote}`)) % 2 === 0
  return /^Flow .* sufficiently indented/.test(message) && count('[') === count(']') && count('{') === count('}')
}

function keysByLine(text: string): string[] {
  return text.match(/^\w+(?= *:)/gm) ?? []
}

function checkScript(name: string, text: string): void {
  if (!text.startsWith('#!')) throw refuse(name, 'a script must have its #! at the very start')
  if (/^.*\r\n/.test(text)) throw refuse(name, 'a script with Windows line endings cannot run', 'save it with LF')
}

function checkTemplate(name: string, text: string): string[] | undefined {
  const body = text.trimStart().replace(/^.*\r?\n?/, '')
  // A header may come out of the template itself.
  if (typeOf(body) === undefined && !body.trimStart().startsWith('{')) {
    throw refuse(name, 'cloud-init would ignore this template', 'put #cloud-config or #! on its second line')
  }
  return /^#cloud-config\s*$/im.test(body) && typeOf(body) !== SCRIPT ? keysByLine(body) : undefined
}

function unzipped(name: string, part: MimePart): MimePart {
  if (!/^application\/(?:x-)?(?:gzip|gunzip|compress)/i.test(part.headers.get('content-type') ?? '')) return part
  try {
    const body = gunzipSync(part.body, { maxOutputLength: MAX_CLOUD_CONFIG_MIB * 2 ** 20 })
    return { headers: new Map(part.headers).set('content-type', 'text/plain'), body }
  } catch {
    throw refuse(name, `is not gzip data of at most ${MAX_CLOUD_CONFIG_MIB} MiB`)
  }
}

function checkPart(name: string, { headers, body }: MimePart): UserDataPart {
  const text = body.toString()
  const header = headers.get('content-type') ?? 'text/plain'
  const declared = header.replace(/;.*/, '').trim().toLowerCase()
  const type = ['text/plain', 'text/x-not-multipart', SCRIPT].includes(declared) ? typeOf(text) : declared
  if (!type) throw refuse(name, 'cloud-init would not know what this is', 'start it with #cloud-config or #!')
  if (type === SCRIPT) checkScript(name, text)
  const keys =
    type === CLOUD_CONFIG ? checkCloudConfig(name, text) : type === JINJA ? checkTemplate(name, text) : undefined
  const charset = headerParameter(header, 'charset')?.replace(/^us-ascii$/i, 'utf-8') ?? 'utf-8'
  return { name, headers: new Map(headers).set('content-type', `${type}; charset="${charset}"`), body, keys }
}

/** The parts of one user-data file, checked. Throws an InputError, `invalid-config`. */
export function readUserData({ name, text }: Source): UserDataPart[] {
  const unmarked = text.replace(/^\uFEFF/, '')
  const parts = isMime(unmarked.trimStart())
    ? parseMime(name, unmarked.trimStart()).map((part, index) => {
        const partName = `${name} (part ${index + 1})`
        return checkPart(partName, unzipped(partName, part))
      })
    : [checkPart(name, { headers: new Map(), body: Buffer.from(unmarked) })]
  // cloud-init counts a cloud-config with nothing in it as an error.
  return parts.filter(({ keys, headers }) => keys?.length !== 0 || headers.get('content-type')?.startsWith(JINJA))
}
