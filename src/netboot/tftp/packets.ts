// The wire format of RFC 1350, with the options of RFC 2347.

const OPCODE = { read: 1, write: 2, data: 3, ack: 4, error: 5, optionAck: 6 } as const

export const ERROR_CODE = { other: 0, notFound: 1, accessViolation: 2, illegalOperation: 4, unknownPort: 5 } as const

export const DATA_HEADER_BYTES = 4

export interface ReadRequest {
  kind: 'read'
  name: Buffer
  /** In lower case, as are the names of the options. */
  mode: string
  options: Map<string, string>
}

export type Packet =
  | ReadRequest
  | { kind: 'write' }
  | { kind: 'ack'; block: number }
  | { kind: 'error'; code: number; text: Buffer }
  | { kind: 'invalid'; reason: string }

/** The NUL-terminated fields; whatever follows the last NUL is padding. */
function splitFields(bytes: Buffer): Buffer[] {
  const fields: Buffer[] = []
  for (let start = 0, end = bytes.indexOf(0); end !== -1; start = end + 1, end = bytes.indexOf(0, start)) {
    fields.push(bytes.subarray(start, end))
  }
  return fields
}

/** RFC 2347 allows 512 bytes; the rest is room for long names. */
const MAX_REQUEST_BYTES = 2048

function parseReadRequest(datagram: Buffer): Packet {
  if (datagram.length > MAX_REQUEST_BYTES) return { kind: 'invalid', reason: 'the request is too long' }
  const [name, ...rest] = splitFields(datagram.subarray(2))
  const [mode, ...words] = rest.map((field) => field.toString('latin1').toLowerCase())
  if (name === undefined || mode === undefined) return { kind: 'invalid', reason: 'the request is cut short' }
  const options = new Map<string, string>()
  for (let index = 0; index < words.length; index += 2) {
    const [option, value] = words.slice(index, index + 2)
    if (option && value && !options.has(option)) options.set(option, value)
  }
  return { kind: 'read', name, mode, options }
}

/** Never throws. */
export function parsePacket(datagram: Buffer): Packet {
  if (datagram.length < 4) return { kind: 'invalid', reason: 'the packet is shorter than any TFTP header' }
  const opcode = datagram.readUInt16BE(0)
  switch (opcode) {
    case OPCODE.ack:
      return { kind: 'ack', block: datagram.readUInt16BE(2) }
    case OPCODE.read:
      return parseReadRequest(datagram)
    case OPCODE.write:
      return { kind: 'write' }
    case OPCODE.error: {
      const end = datagram.indexOf(0, 4)
      return { kind: 'error', code: datagram.readUInt16BE(2), text: datagram.subarray(4, end === -1 ? undefined : end) }
    }
    default:
      return { kind: 'invalid', reason: `opcode ${opcode} is not one that a reading client sends` }
  }
}

export function encodeError(code: number, text: string): Buffer {
  return Buffer.concat([Buffer.of(0, OPCODE.error, 0, code), Buffer.from(`${text}\0`)])
}

export function encodeOptionAck(options: Map<string, number>): Buffer {
  const fields = [...options].map(([option, value]) => `${option}\0${value}\0`)
  return Buffer.concat([Buffer.of(0, OPCODE.optionAck), Buffer.from(fields.join(''))])
}

/** `block` counts from 1 without end; on the wire it wraps from 65535 to 0. */
export function writeDataHeader(target: Buffer, offset: number, block: number): void {
  target.writeUInt16BE(OPCODE.data, offset)
  target.writeUInt16BE(block % 0x10000, offset + 2)
}
