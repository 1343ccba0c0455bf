import { createSocket, type RemoteInfo, type Socket, type SocketOptions } from 'node:dgram'

export type Peer = Pick<RemoteInfo, 'address' | 'port'>

/** Every address here is numeric already; the default lookup would cost a turn of the event loop for each packet. */
const lookup: SocketOptions['lookup'] = (address, _options, callback) => callback(null, address, 4)

export function bindSocket(
  address: string,
  port: number,
  { fd, ...options }: Partial<SocketOptions> & { fd?: number } = {},
): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const socket = createSocket({ ...options, type: 'udp4', lookup })
    let bound = false
    // An error on a bound socket is one lost datagram, which the protocol makes up for.
    socket.on('error', (error) => {
      if (bound) return
      socket.close()
      reject(error)
    })
    socket.bind(fd === undefined ? { address, port, exclusive: true } : { fd }, () => {
      bound = true
      resolve(socket)
    })
  })
}

export function closeSocket(socket: Socket): Promise<void> {
  return new Promise((resolve) => socket.close(resolve))
}

export function sendTo(socket: Socket, peer: Peer, datagram: Buffer, onSent?: (error: Error | null) => void): void {
  try {
    socket.send(datagram, peer.port, peer.address, onSent)
  } catch {
    // The listener closed with its address, or the peer claims port 0. Either way the datagram is as good as lost.
  }
}
