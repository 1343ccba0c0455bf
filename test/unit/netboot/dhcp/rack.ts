// A responder with one link and a few machines. Requests are built and replies are read without the codec under test.
import { createResponder } from '../../../../src/netboot/dhcp/responder.ts'
import { machine } from '../../../support/machines.ts'

export const [DISCOVER, OFFER, REQUEST, DECLINE, ACK, NAK, RELEASE, INFORM] = [1, 2, 3, 4, 5, 6, 7, 8]
export const SERVER = '192.0.2.1'
export const RELAY = '198.51.100.1'
const subnetMask = '255.255.255.0'
export const LOCAL = { mac: '52:54:00:00:00:01', ipv4: '192.0.2.10', subnetMask, gateway: SERVER, dns: ['192.0.2.53'] }
export const SECOND_NIC = { mac: '52:54:00:00:00:11', ipv4: '192.0.2.11', subnetMask }
export const REMOTE = { mac: '52:54:00:00:00:02', ipv4: '198.51.100.20', subnetMask }
export const GUEST = { mac: '52:54:00:00:00:03' }

export const ip = (address: string) => Buffer.from(address.split('.').map(Number))
export const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex')
export const pxe = (architecture: number) => ({ 60: 'PXEClient', 93: [0, architecture] })

/** `tail` replaces the options with raw bytes. */
export function request(type: number | undefined, { options = {}, tail, ...fields }: Record<string, any> = {}) {
  const { mac = LOCAL.mac, xid = 0x1234abcd, flags = 0, ciaddr = '0.0.0.0', giaddr = '0.0.0.0' } = fields
  const header = Buffer.alloc(240)
  header.set([1, 1, 6])
  header.writeUInt32BE(xid, 4)
  header.writeUInt16BE(flags, 10)
  header.set(ip(ciaddr), 12)
  header.set(ip(giaddr), 24)
  header.set(hex(mac.replaceAll(':', '')), 28)
  header.set([99, 130, 83, 99], 236)
  const parts = Object.entries<any>({ ...(type && { 53: [type] }), ...options }).map(([code, value]) => {
    const bytes = Buffer.from(value)
    return Buffer.from([Number(code), bytes.length, ...bytes])
  })
  return Buffer.concat([header, tail ?? Buffer.concat([...parts, Buffer.from([255])])])
}

export function readReply(bytes: Buffer) {
  const options = new Map<number, Buffer>()
  for (let at = 240; bytes[at] !== 255; at += 2 + bytes[at + 1]) {
    if (at >= bytes.length) throw new Error('the reply has no end option')
    options.set(bytes[at], bytes.subarray(at + 2, at + 2 + bytes[at + 1]))
  }
  const [ciaddr, yiaddr, siaddr, giaddr] = [12, 16, 20, 24].map((at) => bytes.subarray(at, at + 4).join('.'))
  const file = bytes.toString('latin1', 108, 236).replace(/\0+$/, '')
  const type = options.get(53)![0]
  return { bytes, type, flags: bytes.readUInt16BE(10), ciaddr, yiaddr, siaddr, giaddr, file, options }
}

export function directoryOf(leases: any[], offer?: any, name = 'n1') {
  const resource = machine(name, leases[0], { dhcpLeases: leases })
  const learned: string[] = []
  return {
    learned,
    findByMac(mac: string): any {
      const lease = leases.find((each) => each.mac === mac)
      return lease ? { machine: resource, lease } : { type: 'unknown-mac', reason: 'no machine has this MAC' }
    },
    bootOffer(_host: unknown, { firmware, method }: any, server: string) {
      const name = method === 'ipxe' ? 'boot.ipxe' : `${firmware}.loader`
      return offer ?? { kind: 'boot', file: method === 'pxe' ? name : `http://${server}:8880/${name}` }
    },
    learnAddress: (_host: unknown, address: string) => void learned.push(address),
  }
}

export function rack({
  mode = 'authoritative',
  relayOnly,
  offer,
  name,
  leases,
  sharedNetworks,
}: Record<string, any> = {}) {
  const events: any[] = []
  const directory = directoryOf(leases ?? [LOCAL, SECOND_NIC, REMOTE, GUEST], offer, name)
  const respond = createResponder({
    mode,
    directory,
    sharedNetworks,
    report: (event) => events.push(event),
    serverAddressFor: () => SERVER,
  })
  const link = relayOnly ? undefined : [{ interfaceName: 'eth1', address: SERVER, netmask: subnetMask, mtu: 1500 }]

  /** The reply and where it went, or undefined for silence. */
  function send(datagram: Buffer, arrival = {}) {
    const sender = { address: '0.0.0.0', port: 68 }
    const answer = respond(datagram, { listener: 'dhcp', localPort: 67, sender, link, ...arrival })
    return answer && { ...readReply(answer.bytes), to: `${answer.to.address}:${answer.to.port}` }
  }

  return {
    events,
    learned: directory.learned,
    send,
    ask: (type: number, fields = {}) => send(request(type, fields))!,
    askProxyPort: (address: string, fields = {}, port = 4011) =>
      send(request(REQUEST, fields), { listener: 'proxy', localPort: 4011, sender: { address, port } })!,
    /** The event that explains why this request got no answer. */
    silence: (type: number | undefined, fields = {}) => {
      expect(send(request(type, fields))).toBeUndefined()
      return events.at(-1)
    },
  }
}
