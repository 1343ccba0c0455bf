import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { startTftpServer } from '../../../../src/netboot/tftp/server.ts'
import { fileFixture, withServer } from '../../../support/file-server.ts'

export async function serveFiles(entries: Record<string, any>, options = {}) {
  const fixture = await fileFixture(entries)
  return withServer(fixture, await startTftpServer({ bindAddress: '127.0.0.1', port: 0, ...fixture, ...options }))
}

export const rrq = (name: string, options = {}, mode = 'octet') =>
  Buffer.from(`\0\x01${[name, mode, ...Object.entries(options).flat()].join('\0')}\0`, 'latin1')
export const ack = (block: number) => Buffer.of(0, 4, block >> 8, block)
export const error = (code: number, text: string) => Buffer.from(`\0\x05\0${String.fromCharCode(code)}${text}\0`)

function decode(bytes: Buffer): any {
  if (bytes[1] === 3) return { block: bytes.readUInt16BE(2), data: bytes.subarray(4) }
  if (bytes[1] === 5) return { error: bytes.readUInt16BE(2), text: bytes.subarray(4, -1).toString() }
  const pairs = [...bytes.toString('latin1', 2).matchAll(/([a-z]+).(\d+)/g)]
  return { options: Object.fromEntries(pairs.map(([, name, value]) => [name, Number(value)])) }
}

/** A client that sends exactly what the test says. It shares no code with the server. */
export async function connect(server: { port: number }, host = '127.0.0.1') {
  const socket = createSocket('udp4')
  await once(socket.bind(0, '127.0.0.1'), 'listening')
  const inbox: any[] = []
  let wake = () => {}
  let transferPort = server.port
  socket.on('message', (bytes, from) => {
    inbox.push({ ...decode(bytes), port: from.port, address: from.address })
    wake()
  })

  async function poll(waitMs: number) {
    if (inbox.length === 0) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, waitMs)
        wake = () => resolve(clearTimeout(timer))
      })
    }
    const packet = inbox.shift()
    transferPort = packet?.port ?? transferPort
    return packet
  }
  async function next() {
    const packet = await poll(4500)
    if (!packet) throw new Error('the server sent nothing')
    return packet
  }
  const send = (bytes: Buffer, port = transferPort) => socket.send(bytes, port, host)
  function ask(bytes: Buffer) {
    send(bytes, server.port)
    return next()
  }

  /** Acknowledges as RFC 7440 says, and every block out of order too. `copies` loses or repeats arriving blocks. */
  async function download(name: string, { options = {}, mode = 'octet', copies = (_nth: number): number => 1 } = {}) {
    let packet = await ask(rrq(name, options, mode))
    const { blksize = 512, windowsize = 1 } = packet.options ?? {}
    if (packet.options) send(ack(0))
    const parts: Buffer[] = []
    for (let packets = 0, acked = 0; ; packet = await next()) {
      if (packet.error !== undefined) throw new Error(`error ${packet.error}: ${packet.text}`)
      for (let left = packet.data ? copies(++packets) : 0; left > 0; left--) {
        const inOrder = packet.block === (parts.length + 1) % 65536
        if (inOrder) parts.push(packet.data)
        const isLast = inOrder && packet.data.length < blksize
        if (!inOrder || isLast || parts.length - acked === windowsize) send(ack((acked = parts.length)))
        if (isLast) return { bytes: Buffer.concat(parts), blocks: parts.length, packets }
      }
    }
  }

  return {
    send,
    next,
    poll,
    ask,
    download,
    async blocks(count: number) {
      const numbers: number[] = []
      while (numbers.length < count) numbers.push((await next()).block)
      return numbers
    },
    [Symbol.asyncDispose]: () => new Promise<void>((resolve) => setImmediate(() => socket.close(resolve))),
  }
}
