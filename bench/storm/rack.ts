// Two network namespaces, one for a server and one for all its machines, and the files that they fetch.
import { randomBytes } from 'node:crypto'
import { chmod } from 'node:fs/promises'
import { packagePath } from '../../src/common/package-files.ts'
import { OpenResources } from '../../src/server/resources.ts'
import { tempDir } from '../../test/support/files.ts'
import { createNamespace, type Namespace } from '../../test/support/netns.ts'
import { mustRun } from '../../test/support/process.ts'
import { isStock, RELAY, SERVER, stockLoad, type StockWork } from './stock.ts'

export interface Result {
  seconds: number
  /** Exchanges, or megabytes, a second. */
  rate: number
  /** Of DHCP's replies, in milliseconds. */
  p99: number
  failures: string[] | null
}

/** By the Go program, or by the stock client of that name. */
export type Work = 'dhcp' | 'tftp' | 'http' | 'images' | 'storm' | StockWork

export interface Rack extends AsyncDisposable {
  namespace: Namespace
  path(...names: string[]): string
  load(work: Work, machines: number): Promise<Result>
}

/** As load.go numbers them. */
export function leases(length: number): { mac: string; ip: string }[] {
  return Array.from({ length }, (_, index) => ({
    mac: `02:00:00:00:${index.toString(16).padStart(4, '0').replace(/../, '$&:')}`,
    ip: `10.1.${Math.floor(index / 250)}.${(index % 250) + 1}`,
  }))
}

export async function openRack(): Promise<Rack> {
  const resources = new OpenResources()
  const sizes = { loader: 200e3, script: 200, 4: 4e6, 50: 50e6, 64: 64e6 }
  const files = Object.fromEntries(Object.entries(sizes).map(([name, size]) => [`boot/${name}`, randomBytes(size)]))
  const dir = resources.add(await tempDir({ ...files, 'boot/metadata.yaml': 'dhcpBootImageName: loader\n' }))
  // The peers read as nobody.
  await chmod(dir.path, 0o755)
  await mustRun('go', ['build', '-o', dir.join('load'), packagePath('bench', 'storm', 'load.go')])
  const [namespace, clients] = [resources.add(await createNamespace()), resources.add(await createNamespace())]
  await namespace.connect({ name: 'eth0', address: `${SERVER}/24` }, clients, { name: 'eth0', address: '10.77.0.2/24' })
  // As behind a router, since one link's table of neighbours holds too few.
  await clients.ip('route', 'add', 'local', '10.1.0.0/16', 'dev', 'lo')
  // The stock clients choose no address: they are the first machine, and perfdhcp is the relay.
  await clients.ip('route', 'add', SERVER, 'dev', 'eth0', 'src', '10.1.0.1')
  await clients.ip('address', 'add', `${RELAY}/32`, 'dev', 'eth0')
  await namespace.ip('route', 'add', '10.1.0.0/16', 'via', '10.77.0.2')
  return {
    namespace,
    path: dir.join,
    load: async (work, machines) =>
      isStock(work)
        ? stockLoad(clients, work, machines)
        : (JSON.parse(
            await clients.mustRun(dir.join('load'), [work, String(machines)], { timeout: 900_000 }),
          ) as Result),
    [Symbol.asyncDispose]: () => resources[Symbol.asyncDispose](),
  }
}
