// What scripts/record-release.ts and the tests of its recording must agree on.
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { request as httpRequest } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { fileURLToPath } from 'node:url'
import { call, diskLine, smallDisk } from './scripted-installer.ts'
import type { startServePxe } from './serve.ts'
import { until } from './wait.ts'

type Server = Awaited<ReturnType<typeof startServePxe>>

export const RECORDING = fileURLToPath(new URL('../fixtures/release', import.meta.url))

/** Each machine, and the stage that its install was left in. */
export const STAGES = {
  netbooting: 'Netbooting',
  inspecting: 'Inspecting',
  writing: 'Writing',
  written: 'Written',
  configuring: 'Configuring',
  joining: 'Joining',
  done: 'Done',
  failed: 'Failed',
  foreign: 'Netbooting',
  prepared: 'Prepared',
}

export const addressOf = (name: string) => `127.0.0.${10 + Object.keys(STAGES).indexOf(name)}`

export const rackFiles = () => ({
  'boot/metadata.yaml': 'dhcpBootImageName: shim.efi\ninstaller: metalman\n',
  'boot/shim.efi': 'loader',
  'foreign/metadata.yaml': 'dhcpBootImageName: shim.efi\n',
  'foreign/shim.efi': 'loader',
  'disk.raw': smallDisk(),
  ...Object.fromEntries(['kubeadm', 'kubelet', 'kubectl'].map((name) => [`bin/${name}`, `the ${name}`])),
})

export const serverFlags = (folder: string) =>
  Object.entries({
    '--operation-poll-interval': '50ms',
    '--discover': '127.0.0.200-127.0.0.203',
    '--default-netboot-image': `dir:${folder}/boot`,
  }).flat()

/** Netboots an unknown machine through a relay on loopback, and has it report its hardware. */
export async function discover(server: Server, mac: string) {
  const packet = Buffer.alloc(236)
  packet.set([1, 1, 6])
  packet.set([127, 0, 0, 1], 24)
  packet.write(mac.replaceAll(':', ''), 28, 'hex')
  const options = Buffer.from([99, 130, 83, 99, 53, 1, 1, 93, 2, 0, 7, 60, 9, ...Buffer.from('PXEClient'), 255])
  await using socket = createSocket('udp4').bind(0, '127.0.0.1')
  await once(socket, 'listening')
  let localAddress = ''
  socket.on('message', (offer) => (localAddress = offer.subarray(16, 20).join('.')))
  await until('an offer', () => {
    socket.send(Buffer.concat([packet, options]), server.ports.dhcp, '127.0.0.1')
    return localAddress
  })
  const body = `system\tserial=SN-${mac.slice(-2)}\nnic\tmac=${mac}\n${diskLine('sda', 'D1')}`
  return (await call(`${server.summary.serveUrl}/install/discovery`, { localAddress, body })).status
}

/**
 * A route that is open to the machine refuses PUT and names its methods. The boot files' catch-all refuses PUT just as
 * a GET route does, so those routes are also fetched: here, or by an install if a GET changes its stage.
 */
const PROBES: [method: string, service: string, machine: string, paths: string[]][] = [
  ['GET', 'health', 'done', ['healthz', 'readyz', 'metrics']],
  ['GET', 'https', 'done', ['healthz', 'ignition']],
  ['GET', 'http', 'netbooting', ['shim.efi']],
  ['GET', 'http', 'writing', ['install/live.ign', 'install/files/data']],
  ['GET', 'http', 'foreign', ['cloud-init/user-data']],
  ['PUT', 'http', 'netbooting', ['install/ticket', 'attest']],
  ['PUT', 'http', 'writing', ['install/live.ign', 'install/files/data', 'install/first-boot']],
  ['PUT', 'http', 'foreign', ['disk.img.gz', 'pxe/disable', 'cloud-init/user-data', 'cloudinit/log']],
  ['PUT', 'http', 'foreign', ['unbounded-agent/install-log']],
  ['PUT', 'https', 'writing', ['install/plan', 'install/layout', 'install/config/user-data', 'install/report']],
  ['PUT', 'https', 'joining', ['install/binaries/0', 'install/join', 'install/join-report']],
]

/** How each route answers, without changing any install. */
export async function probeRoutes(server: Server, tickets: Record<string, any>) {
  const answers: Record<string, { status: number; allow: string[] }> = {}
  for (const [method, service, machine, paths] of PROBES) {
    for (const path of paths) {
      const [response] = await once(
        (service === 'https' ? httpsRequest : httpRequest)({
          method,
          host: '127.0.0.1',
          port: server.ports[service],
          path: `/${path}`,
          agent: false,
          localAddress: addressOf(machine),
          ca: atob(tickets.writing.ca),
          headers: path.startsWith('install/') ? { Authorization: `Bearer ${tickets[machine]?.token}` } : {},
        }).end(),
        'response',
      )
      await response.toArray()
      answers[`${method} ${service} /${path}`] = {
        status: response.statusCode,
        allow: response.headers.allow?.split(', ') ?? [],
      }
    }
  }
  return answers
}

/** The names that a declaration file of re-exports gives, values and types alike. */
export const declaredNames = (text: string) =>
  [...text.matchAll(/export (?:type )?\{([^}]*)\}/g)].flatMap(([, names]) => names.match(/\w+(?=\s*(,|$))/g) ?? [])
