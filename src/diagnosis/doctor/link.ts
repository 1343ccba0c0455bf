// The interface, the machines' addresses on it, and who else answers DHCP there.
import { randomInt } from 'node:crypto'
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { networkInterfaces } from 'node:os'
import type { Machine } from '../../api/machine-schema.ts'
import { bootAddressesOf } from '../../api/machine.ts'
import { errorMessage } from '../../common/errors.ts'
import { maskToPrefix } from '../../common/ipv4.ts'
import { someOf } from '../../common/some-of.ts'
import { sleep } from '../../common/wait.ts'
import { addressInSubnetOf, type LocalAddress, noSuchInterface, readHostNetwork } from '../../net/interfaces.ts'
import { SERVER_PORT } from '../../netboot/dhcp/destination.ts'
import {
  addressOption,
  BROADCAST_FLAG,
  decodePacket,
  encodePacket,
  MESSAGE,
  NO_ADDRESS,
  OP,
  OPTION,
} from '../../netboot/dhcp/packet.ts'
import type { ServerSettings } from '../../server/settings.ts'
import { failure, type Finding } from './finding.ts'

const CLIENT_PORT = 68
/** Many servers ping an address for three seconds before they offer it. */
const LISTEN_MS = 4500

/** One DISCOVER with this host's own MAC, on that interface alone. No offer is taken. */
async function otherServers(name: string, mac: string): Promise<Map<string, 'addresses' | 'boot files'>> {
  const { bindToDevice } = await import('../../net/system-calls.ts')
  const socket = createSocket('udp4').bind({ fd: bindToDevice(name, CLIENT_PORT) })
  try {
    const [xid, found] = [randomInt(2 ** 32), new Map<string, 'addresses' | 'boot files'>()]
    socket.on('message', (datagram, { address }) => {
      const reply = decodePacket(datagram)
      if ('problem' in reply || reply.xid !== xid || reply.op !== OP.reply) return
      found.set(
        addressOption(reply.options, OPTION.serverId) ?? address,
        reply.yiaddr === NO_ADDRESS ? 'boot files' : 'addresses',
      )
    })
    const options = new Map([
      [OPTION.messageType, Buffer.of(MESSAGE.discover)],
      [OPTION.vendorClass, Buffer.from('PXEClient:Arch:00000:UNDI:002001')],
    ])
    const none = { ciaddr: NO_ADDRESS, yiaddr: NO_ADDRESS, siaddr: NO_ADDRESS, giaddr: NO_ADDRESS, file: '' }
    socket.setBroadcast(true)
    socket.send(
      encodePacket({ ...none, op: OP.request, xid, flags: BROADCAST_FLAG, mac, options }),
      SERVER_PORT,
      '255.255.255.255',
    )
    await Promise.race([sleep(LISTEN_MS), once(socket, 'close')])
    return found
  } finally {
    socket.close()
  }
}

async function checkNeighbours(
  { dhcp, advertiseAddress }: ServerSettings,
  name: string,
  link: LocalAddress[],
): Promise<Finding> {
  const check = 'other DHCP'
  const mac = networkInterfaces()[name]?.[0]?.mac
  if (!mac) return { check, status: 'warn', message: `${name} has no carrier`, remedy: 'check its cable' }
  const found = await otherServers(name, mac).catch((error: unknown) => errorMessage(error))
  if (typeof found === 'string') {
    return {
      check,
      status: 'warn',
      message: `cannot ask on ${name}: ${found}`,
      remedy: 'run as root, with no DHCP client on that interface',
    }
  }
  const others = [...found].filter(
    ([server]) => server !== advertiseAddress && !link.some(({ address }) => address === server),
  )
  const message =
    others.map(([server, what]) => `${server} offers ${what} on ${name}`).join('; ') ||
    `no other server answered on ${name}`
  const givesAddresses = others.some(([, what]) => what === 'addresses')
  if (dhcp.mode === 'proxy' && !givesAddresses) {
    return {
      check,
      status: 'warn',
      message,
      remedy: 'a proxy needs a server that gives these machines addresses; or use --dhcp-mode authoritative',
    }
  }
  if (others.length === 0 || (dhcp.mode === 'proxy' && others.every(([, what]) => what === 'addresses')))
    return { check, status: 'ok', message }
  return {
    check,
    status: 'warn',
    message,
    remedy: "exclude the machines' MACs there, or use --dhcp-mode proxy beside it",
  }
}

function checkLeases(machines: Machine[], name: string, link: LocalAddress[]): Finding {
  const isOutside = (machine: Machine): boolean => {
    const addresses = bootAddressesOf(machine)
    return addresses.length > 0 && !addresses.some((address) => addressInSubnetOf(address, link))
  }
  const outside = machines.filter(isOutside).map(({ metadata }) => metadata.name)
  if (outside.length === 0) return { check: 'leases', status: 'ok', message: `none is outside the subnets of ${name}` }
  const remedy = 'correct their --ip, unless a relay serves them'
  return { check: 'leases', status: 'warn', message: `outside the subnets of ${name}: ${someOf(outside)}`, remedy }
}

export async function checkLink(settings: ServerSettings, machines: Machine[]): Promise<Finding[]> {
  const { port, interfaceName: name } = settings.dhcp
  const check = 'interface'
  if (port === 'off') return []
  if (name === undefined) {
    const remedy = 'name it with --dhcp-interface, unless relays serve all machines'
    return [{ check, status: 'warn', message: 'none is named, so no link is checked', remedy }]
  }
  const network = readHostNetwork()
  if (!network.interfaceNames.includes(name)) return [failure(check, noSuchInterface(name, network), '')]
  const link = network.addresses.filter(({ interfaceName }) => interfaceName === name)
  if (link.length === 0) {
    const remedy = `run "ip link set ${name} up", and give it an address in the machines' subnet`
    return [{ check, status: 'fail', message: `${name} is down or has no IPv4 address`, remedy }]
  }
  const addresses = link.map(({ address, netmask }) => `${address}/${maskToPrefix(netmask)}`).join(', ')
  return [
    { check, status: 'ok', message: `${name} has ${addresses}` },
    checkLeases(machines, name, link),
    await checkNeighbours(settings, name, link),
  ]
}
