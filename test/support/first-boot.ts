import { firstBootFiles } from '../../src/first-boot/first-boot.ts'
import { openStore } from '../../src/store/open.ts'
import { tempDir } from './files.ts'
import { machine } from './machines.ts'

export const IMAGE_SYSTEM = { id: 'sha256:0', method: 'image', minimumDiskBytes: 1 } as const

/** A machine with an addressed card and a DHCP one, whose configs are the given texts. */
export function machineWith(configs: string[], os = {}, netboot = {}) {
  const lease = { ipv4: '192.0.2.10', subnetMask: '255.255.255.0', gateway: '192.0.2.1', dns: ['192.0.2.53'] }
  const dhcpLeases = [{ mac: '52:54:00:12:34:56', ...lease }, { mac: '52:54:00:12:34:57' }]
  const made = machine('n1', {}, { dhcpLeases, ...netboot })
  made.spec.os = { configs: configs.map((inline) => ({ inline })), ...os }
  return made
}

export async function withEmptyStore<T>(use: (store: any) => Promise<T>) {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.join('state') })
  return await use(store)
}

export function filesFor(target: any, provisioner: any, options = {}) {
  const defaults = { provisioner, system: IMAGE_SYSTEM, instanceId: '0123', reportUrl: 'http://127.0.0.1:8880/r?key=k' }
  return withEmptyStore((store) => firstBootFiles(store, target, { ...defaults, ...options }))
}
