import type { Content } from '../../net/content.ts'

/** Fills `target` with the next bytes and gives their count, which falls short only at the end. */
export type Reader = (target: Buffer) => Promise<number>

export function octetReader(content: Content): Reader {
  let position = 0
  return async (target) => {
    const length = Math.min(target.length, content.size - position)
    await content.read(target.subarray(0, length), position)
    position += length
    return length
  }
}

/** Sends a line feed as CR LF and a carriage return as CR NUL. */
export function netasciiReader(content: Content): Reader {
  const readOctets = octetReader(content)
  let converted = Buffer.alloc(0)
  return async (target) => {
    if (converted.length < target.length) {
      const length = await readOctets(target)
      const text = target.toString('latin1', 0, length).replaceAll('\r', '\r\0').replaceAll('\n', '\r\n')
      converted = Buffer.concat([converted, Buffer.from(text, 'latin1')])
    }
    const length = converted.copy(target)
    converted = converted.subarray(length)
    return length
  }
}
