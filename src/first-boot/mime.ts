import { createHash } from 'node:crypto'
import { InputError } from '../common/errors.ts'

const MAX_DEPTH = 8

export interface MimePart {
  /** By lower-case name. */
  headers: Map<string, string>
  /** With its transfer encoding undone. */
  body: Buffer
}

function refuse(name: string, fault: string): InputError {
  const hint = 'make it with `cloud-init devel make-mime`, or give each part as a config of its own'
  return new InputError('invalid-config', `${name}: ${fault}`, { hint })
}

/** A parameter of a header, such as `boundary`. */
export function headerParameter(header: string | undefined, name: string): string | undefined {
  const match = new RegExp(`;\\s*${name}\\s*=\\s*(?:"([^"]*)"|([^;\\s]+))`, 'i').exec(header ?? '')
  return match?.[1] ?? match?.[2]
}

function decodeBody(name: string, body: string, encoding = '7bit'): Buffer {
  if (/^(?:7bit|8bit|binary)$/i.test(encoding)) return Buffer.from(body)
  if (/^base64$/i.test(encoding)) {
    if (/[^A-Za-z\d+/=\s]/.test(body)) throw refuse(name, 'a part that is marked as base64 is not')
    return Buffer.from(body, 'base64')
  }
  if (!/^quoted-printable$/i.test(encoding)) throw refuse(name, 'a part has an unknown Content-Transfer-Encoding')
  const unescape = (_: string, hex?: string): string => (hex ? String.fromCharCode(Number.parseInt(hex, 16)) : '')
  const bytes = Buffer.from(body).toString('latin1')
  return Buffer.from(bytes.replace(/=(?:([\da-f]{2})|\n|$)/gi, unescape), 'latin1')
}

function splitBody(name: string, body: string, boundary: string | undefined): string[] {
  if (!boundary) throw refuse(name, 'its multipart Content-Type has no boundary')
  const sections: string[][] = []
  for (const line of body.split('\n')) {
    if (line.trimEnd() === `--${boundary}--`) break
    if (line.trimEnd() === `--${boundary}`) sections.push([])
    else sections.at(-1)?.push(line)
  }
  // A closing boundary is commonly left out, and cloud-init does without it.
  if (sections.length === 0) throw refuse(name, 'no line starts a part with its boundary')
  return sections.map((lines) => lines.join('\n'))
}

/** The leaves of a MIME message, in order. */
export function parseMime(name: string, message: string, depth = 0): MimePart[] {
  if (depth > MAX_DEPTH) throw refuse(name, `its parts are nested more than ${MAX_DEPTH} deep`)
  const lines = message.split(/\r?\n/)
  const firstOther = lines.findIndex((line, index) => !/^[\w-]+:/.test(line) && !(index > 0 && /^[ \t]/.test(line)))
  const end = firstOther < 0 ? lines.length : firstOther
  const head = lines.slice(0, end).join('\n')
  const fields = head.replace(/\n(?=[ \t])/g, '').matchAll(/^([\w-]+):(.*)$/gm)
  const headers = new Map([...fields].map(([, field = '', value = '']) => [field.toLowerCase(), value.trim()]))
  const body = lines.slice(lines[end] === '' ? end + 1 : end).join('\n')
  const type = headers.get('content-type') ?? ''
  if (/^multipart\//i.test(type)) {
    return splitBody(name, body, headerParameter(type, 'boundary')).flatMap((part) => parseMime(name, part, depth + 1))
  }
  return [{ headers, body: decodeBody(name, body, headers.get('content-transfer-encoding')) }]
}

function formatPart({ headers, body }: MimePart): string {
  const text = body.toString('latin1')
  // cloud-init garbles 8-bit text, and what is plain stays readable on the machine.
  const plain = !/[^\t\n -~]/.test(text)
  const all = new Map(headers).set('content-transfer-encoding', plain ? '7bit' : 'base64')
  const head = [...all].map(([field, value]) => `${field.replace(/\b./g, (first) => first.toUpperCase())}: ${value}\n`)
  return `${head.join('')}\n${plain ? text : body.toString('base64').replace(/.{76}/g, '$&\n')}`
}

export function formatMultipart(parts: MimePart[]): string {
  const texts = parts.map(formatPart)
  // No text can hold its own digest.
  const boundary = createHash('sha256').update(texts.join('')).digest('hex').slice(0, 40)
  const head = `Content-Type: multipart/mixed; boundary="${boundary}"\nMIME-Version: 1.0\n\n`
  return `${head}${texts.map((text) => `--${boundary}\n${text}\n`).join('')}--${boundary}--\n`
}
