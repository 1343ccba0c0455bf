import { addressInSubnetOf, type LocalAddress } from '../../net/interfaces.ts'
import { MESSAGE, messageType, NO_ADDRESS, type Packet } from './packet.ts'

export const SERVER_PORT = 67
export const PROXY_PORT = 4011
const CLIENT_PORT = 68
const BROADCAST = '255.255.255.255'

export interface Endpoint {
  address: string
  port: number
}

/** How a request reached us. */
export interface Arrival {
  sender: Endpoint
  /** `proxy` is port 4011. */
  listener: 'dhcp' | 'proxy'
  /** The port that it was sent to. */
  localPort: number
  /** The addresses of the interface that we serve; absent when we serve relays only. */
  link?: LocalAddress[]
}

/** Where a reply goes: RFC 2131 section 4.1, and the PXE specification for port 4011. */
export function destinationOf(request: Packet, reply: Packet, arrival: Arrival): Endpoint {
  const { sender, listener, localPort, link } = arrival
  if (listener === 'proxy') return sender.address === NO_ADDRESS ? { address: BROADCAST, port: sender.port } : sender

  // Away from port 67 the peer is probably unprivileged too, and listens where it sent from.
  const portFor = (standard: number): number => (localPort === SERVER_PORT ? standard : sender.port)
  if (request.giaddr !== NO_ADDRESS) return { address: request.giaddr, port: portFor(SERVER_PORT) }

  // Unicast to a client without an address would take a raw socket or a forged ARP entry; the RFC allows broadcast.
  // A NAK is broadcast too, except to a client renewing from beyond the link, whom no broadcast would reach.
  const broadcast =
    request.ciaddr === NO_ADDRESS ||
    (messageType(reply) === MESSAGE.nak && addressInSubnetOf(request.ciaddr, link ?? []) !== undefined)
  return { address: broadcast ? BROADCAST : request.ciaddr, port: portFor(CLIENT_PORT) }
}
