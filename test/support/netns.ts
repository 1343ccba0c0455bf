import { randomBytes } from 'node:crypto'
import { run } from './cli.ts'
import { mustRun, start, type Started } from './process.ts'

/** `address` is in CIDR form. With `bridge`, the link becomes a port of that bridge. */
type Link = { name: string; address?: string; mac?: string; bridge?: string }

/** A network namespace with loopback and no way out. Disposal stops whatever `start` began in it. */
export async function createNamespace() {
  const name = `metalman-${randomBytes(5).toString('hex')}`
  const started: Started[] = []
  const inside = (program: string, args: string[]) => ['netns', 'exec', name, program, ...args]
  const ip = (...args: string[]) => mustRun('ip', ['-n', name, ...args])

  async function bringUp(link: Link) {
    if (link.mac) await ip('link', 'set', link.name, 'address', link.mac)
    if (link.bridge) await ip('link', 'set', link.name, 'master', link.bridge)
    if (link.address) await ip('address', 'add', link.address, 'broadcast', '+', 'dev', link.name)
    await ip('link', 'set', link.name, 'up')
  }

  await mustRun('ip', ['netns', 'add', name])
  await bringUp({ name: 'lo' })

  return {
    name,
    ip,
    bringUp,
    /** Runs a program to its end, and resolves whatever its exit status. */
    run: (program: string, args: string[], options = {}) => run('ip', inside(program, args), options),
    mustRun: (program: string, args: string[], options = {}) => mustRun('ip', inside(program, args), options),
    start(program: string, args: string[], options = {}) {
      const child = start('ip', inside(program, args), options)
      started.push(child)
      return child
    },
    async addBridge(link: Link) {
      await ip('link', 'add', link.name, 'type', 'bridge', 'forward_delay', '0')
      // A bridge otherwise takes the lowest MAC among its ports, and so changes it as they come and go.
      await bringUp({ mac: `02:${randomBytes(5).toString('hex').match(/../g)!.join(':')}`, ...link })
    },
    async addTap(link: Link) {
      await mustRun('ip', inside('ip', ['tuntap', 'add', link.name, 'mode', 'tap']))
      await bringUp(link)
    },
    /** A veth pair, with `near` in this namespace and `far` in the other. */
    async connect(near: Link, other: { name: string; bringUp(link: Link): Promise<void> }, far: Link) {
      await ip('link', 'add', near.name, 'type', 'veth', 'peer', 'name', far.name, 'netns', other.name)
      await bringUp(near)
      await other.bringUp(far)
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(started.map((child) => child.stop()))
      await mustRun('ip', ['netns', 'delete', name])
    },
  }
}

export type Namespace = Awaited<ReturnType<typeof createNamespace>>

/** A namespace whose bridge `br0` has the given address, and to which hosts can be attached. */
export async function createNetwork(address = '10.77.0.1/24') {
  const namespace = await createNamespace()
  const hosts: Namespace[] = []
  await namespace.addBridge({ name: 'br0', address })

  return {
    ...namespace,
    bridge: 'br0',
    address: address.split('/')[0]!,
    /** Another namespace, whose `eth0` is on the bridge. It is disposed of with the network. */
    async addHost(link: { address?: string; mac?: string } = {}) {
      const host = await createNamespace()
      const port = `port${hosts.push(host)}`
      await namespace.connect({ name: port, bridge: 'br0' }, host, { name: 'eth0', ...link })
      return host
    },
    async [Symbol.asyncDispose]() {
      await Promise.all([namespace, ...hosts].map((each) => each[Symbol.asyncDispose]()))
    },
  }
}

export type Network = Awaited<ReturnType<typeof createNetwork>>
