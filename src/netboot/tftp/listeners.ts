// Node cannot tell which address a datagram was sent to, and firmware drops replies that come from another. So a
// wildcard bind is one socket for each local address, beside a wildcard socket that notices addresses we have missed.
import type { Socket } from 'node:dgram'
import { errorMessage } from '../../common/errors.ts'
import type { Report } from '../../common/report.ts'
import { ANY_ADDRESS, readHostNetwork } from '../../net/interfaces.ts'
import { listenError } from '../../net/listen-error.ts'
import { bindSocket, closeSocket, type Peer } from './socket.ts'

const ETHERNET_MTU = 1500
const RESCAN_MS = 2000
const MIN_RESCAN_MS = 100
/** Room for a whole rack's requests at once. The kernel caps it at net.core.rmem_max. */
const RECEIVE_BUFFER_BYTES = 4 * 1024 * 1024

export interface Listener {
  socket: Socket
  address: string
  mtu(): number
}

export interface ListenerOptions {
  bindAddress: string
  port: number
  onDatagram(datagram: Buffer, peer: Peer, listener: Listener): void
  report: Report
}

export interface Listeners extends AsyncDisposable {
  port: number
}

async function bindMainSocket(address: string, port: number): Promise<Socket> {
  try {
    const exclusive = await bindSocket(address, port, { recvBufferSize: RECEIVE_BUFFER_BYTES })
    if (address !== ANY_ADDRESS) return exclusive
    // Our sockets must share the port, and sharing from the start would hide another server that holds it.
    const freePort = exclusive.address().port
    await closeSocket(exclusive)
    return await bindSocket(address, freePort, { reuseAddr: true })
  } catch (cause) {
    throw listenError({ service: 'TFTP', protocol: 'udp', address, port, flag: '--tftp-port', cause })
  }
}

export async function startListeners(options: ListenerOptions): Promise<Listeners> {
  const { bindAddress, report } = options
  let locals = readHostNetwork().addresses
  const main = await bindMainSocket(bindAddress, options.port)
  const { port } = main.address()
  const sockets = new Map<string, Socket>()
  let scan: Promise<void> | undefined
  let scannedAt = 0

  function listen(socket: Socket, address: string): void {
    const mtu = (): number => locals.find((local) => local.address === address)?.mtu ?? ETHERNET_MTU
    socket.on('message', (datagram, peer) => options.onDatagram(datagram, peer, { socket, address, mtu }))
  }

  function warn(message: string): void {
    report({ service: 'tftp', type: 'listen-failed', level: 'warn', message })
  }

  async function followAddresses(): Promise<void> {
    locals = readHostNetwork().addresses
    if (bindAddress !== ANY_ADDRESS) return
    const wanted = new Set(locals.map(({ address }) => address))
    for (const [address, socket] of sockets) {
      if (wanted.has(address)) continue
      sockets.delete(address)
      await closeSocket(socket)
    }
    for (const address of wanted) {
      if (sockets.has(address)) continue
      try {
        const socket = await bindSocket(address, port, { reuseAddr: true, recvBufferSize: RECEIVE_BUFFER_BYTES })
        sockets.set(address, socket)
        listen(socket, address)
      } catch (error) {
        warn(`cannot listen on ${address}:${port}: ${errorMessage(error)}`)
      }
    }
  }

  function rescan(): Promise<void> {
    scan ??= followAddresses()
      .catch((error: unknown) => warn(`cannot list the local addresses: ${errorMessage(error)}`))
      .finally(() => {
        scan = undefined
        scannedAt = performance.now()
      })
    return scan
  }

  /** A broadcast, which RFC 1123 says to ignore, or the first request to a new address, which the client repeats. */
  function onStray(_datagram: Buffer, peer: Peer): void {
    const message = 'ignored a packet sent to a broadcast address, or to an address that no running interface had'
    report({ service: 'tftp', type: 'unknown-destination', level: 'debug', message, address: peer.address })
    if (performance.now() - scannedAt >= MIN_RESCAN_MS) void rescan()
  }

  if (bindAddress === ANY_ADDRESS) main.on('message', onStray)
  else listen(main, bindAddress)
  await rescan()
  const timer = setInterval(() => void rescan(), RESCAN_MS)

  return {
    port,
    async [Symbol.asyncDispose]() {
      clearInterval(timer)
      await closeSocket(main)
      await scan
      await Promise.all([...sockets.values()].map(closeSocket))
    },
  }
}
