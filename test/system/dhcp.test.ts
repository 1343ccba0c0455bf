import { chmod } from 'node:fs/promises'
import { BIN, cleanEnvironment, metalmanIn, run } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
import { createNamespace, type Namespace } from '../support/netns.ts'
import { startServePxe } from '../support/serve.ts'
import { until } from '../support/wait.ts'

const MAC = '52:54:00:00:00:01'
const ON_LINK = ['--dhcp-interface', 'rack0']
const UDHCPC_SCRIPT = `#!/bin/sh
[ "$1" = bound ] && ip address replace "$ip/$mask" dev "$interface"
echo "$1 ip=$ip/$mask server=$serverid router=$router name=$hostname file=$boot_file."
`

/** A server whose rack0 (10.77.0.1) is cabled to a client's eth0, and one machine with the given address. */
async function createRack(address: string, ...createFlags: string[]) {
  const dir = await tempDir({
    script: UDHCPC_SCRIPT,
    'image/metadata.yaml': 'dhcpBootImageName: loader.efi\n',
    'image/loader.efi': 'loader',
  })
  await chmod(dir.join('script'), 0o755)
  const stateDir = dir.join('state')
  const namespaces: Namespace[] = []
  const addNamespace = async () => namespaces[namespaces.push(await createNamespace()) - 1]
  const [server, client] = [await addNamespace(), await addNamespace()]
  const plugIn = () => server.connect({ name: 'rack0', address: '10.77.0.1/24' }, client, { name: 'eth0', mac: MAC })
  const udhcpc = ['-f', '-i', 'eth0', '-T', '1', '-s', dir.join('script')]
  const flags = ['--mac', MAC, '--ip', address, '--netboot-image', `dir:${dir.join('image')}`, ...createFlags]
  const created = await metalmanIn(stateDir)(['machine', 'create', 'n1', ...flags], { input: 'secret' })
  await plugIn()

  return {
    server,
    client,
    plugIn,
    addNamespace,
    serve(...args: string[]) {
      expect(created).toMatchObject({ status: 0 })
      return startServePxe({ stateDir, namespace: server, args: ['--log-format', 'json', ...args] })
    },
    failToServe: (...args: string[]) =>
      server.run(process.execPath, [BIN, 'serve-pxe', ...args], { env: cleanEnvironment(stateDir), timeout: 30_000 }),
    startClient: (host = client) => host.start('udhcpc', udhcpc),
    /** What udhcpc was given, or undefined. */
    async lease(host = client, ...args: string[]) {
      return /^bound (.*)\.$/m.exec((await host.run('udhcpc', [...udhcpc, '-n', '-q', '-t', '3', ...args])).stdout)?.[1]
    },
    async untilReadyz(status: string) {
      const curl = ['-s', '--noproxy', '*', '-o', '/dev/null', '-w', '%{http_code}', 'http://127.0.0.1:8081/readyz']
      await until(`/readyz to give ${status}`, async () => (await server.run('curl', curl)).stdout === status)
    },
    async [Symbol.asyncDispose]() {
      for (const each of [...namespaces, dir]) await each[Symbol.asyncDispose]()
    },
  }
}

/** udhcpc renews from a socket that it closes unread, so it loses the reply if it is preempted in between. */
async function askToRenew({ pid }) {
  await run('chrt', ['--fifo', '--pid', '1', String(pid)])
  process.kill(pid, 'SIGUSR1')
}

test('udhcpc leases, renews and releases its address, with no default route on the server', async () => {
  await using rack = await createRack('10.77.0.10/24', '--gateway', '10.77.0.254')
  const metalman = await rack.serve(...ON_LINK)
  const udhcpc = rack.startClient()
  await udhcpc.waitFor('bound ip=10.77.0.10/24 server=10.77.0.1 router=10.77.0.254 name=n1 file=.')
  await askToRenew(udhcpc)
  await udhcpc.waitFor('renew ip=10.77.0.10/24')
  process.kill(udhcpc.pid, 'SIGUSR2')
  await metalman.waitFor('released 10.77.0.10')
})

test('a second link is neither heard nor answered', async () => {
  await using rack = await createRack('10.77.0.10/24')
  const office = await rack.addNamespace()
  await rack.server.connect({ name: 'office0', address: '10.88.0.1/24' }, office, { name: 'eth0', mac: MAC })
  const tcpdump = office.start('tcpdump', ['-lni', 'eth0', '--immediate-mode', 'udp'])
  await tcpdump.waitFor('listening on')
  const metalman = await rack.serve(...ON_LINK)

  expect(await rack.lease(office)).toBeUndefined()
  expect(metalman.events().filter(({ service }) => service === 'dhcp')).toEqual([])
  expect(await rack.lease()).toContain('ip=10.77.0.10/24')
  await tcpdump.stop()
  expect(tcpdump.stdout()).toContain('Request')
  expect(tcpdump.stdout()).not.toContain('Reply')
})

test("an interface with several addresses answers from the one in the client's subnet", async () => {
  await using rack = await createRack('10.78.0.10/24')
  await rack.server.ip('address', 'add', '10.78.0.1/24', 'dev', 'rack0', 'label', 'rack0:1')
  await rack.serve(...ON_LINK)
  expect(await rack.lease()).toContain('ip=10.78.0.10/24 server=10.78.0.1')
})

test.each([
  ['without an interface', []],
  ['on an interface', ON_LINK],
])("a machine behind ISC's relay is served %s, and renews past the relay", async (_, args) => {
  await using rack = await createRack('10.99.0.10/24')
  const [router, remote] = [rack.client, await rack.addNamespace()]
  await router.bringUp({ name: 'eth0', address: '10.77.0.2/24', mac: '52:54:00:00:00:fe' })
  await router.connect({ name: 'eth1', address: '10.99.0.1/24' }, remote, { name: 'eth0', mac: MAC })
  await router.mustRun('sh', ['-c', 'echo 1 > /proc/sys/net/ipv4/ip_forward'])
  await rack.server.ip('route', 'add', '10.99.0.0/24', 'via', '10.77.0.2')
  await rack.serve(...args)
  // -a adds option 82, and -D drops any reply that does not bring it back.
  const relay = router.start('dhcrelay', [
    '-4',
    '-d',
    '--no-pid',
    '-a',
    '-D',
    '-id',
    'eth1',
    '-iu',
    'eth0',
    '10.77.0.1',
  ])
  await relay.waitFor('Socket/fallback')

  const udhcpc = rack.startClient(remote)
  await udhcpc.waitFor('bound ip=10.99.0.10/24 server=10.77.0.1')
  await relay.stop()
  await remote.ip('route', 'add', 'default', 'via', '10.99.0.1')
  await askToRenew(udhcpc)
  await udhcpc.waitFor('renew ip=10.99.0.10/24')
})

test('a link without carrier is found, and served once the machine powers on', async () => {
  await using rack = await createRack('10.77.0.10/24')
  await rack.server.addBridge({ name: 'other0', address: '10.88.0.1/24' })
  await rack.client.ip('link', 'set', 'eth0', 'down')
  await until('the carrier to go', async () => (await rack.server.ip('link', 'show', 'rack0')).includes('NO-CARRIER'))
  await rack.serve('--dhcp-auto-interface')
  await rack.untilReadyz('200')
  await rack.client.ip('link', 'set', 'eth0', 'up')
  expect(await rack.lease()).toContain('server=10.77.0.1')
})

test('the server is unready while its link is down, bare or gone, and recovers each time', async () => {
  await using rack = await createRack('10.77.0.10/24')
  await rack.serve(...ON_LINK)
  const ip = (command: string) => () => rack.server.ip(...command.split(' '))
  for (const [fail, repair] of [
    [ip('link set rack0 down'), ip('link set rack0 up')],
    [ip('address flush dev rack0'), ip('address add 10.77.0.1/24 dev rack0')],
    [ip('link delete rack0'), rack.plugIn],
  ]) {
    await fail()
    await rack.untilReadyz('503')
    await repair()
    await rack.untilReadyz('200')
    expect(await rack.lease(rack.client, '-V', 'PXEClient')).toMatch(/^ip=10.77.0.10\/24 .* file=loader.efi$/)
  }
})

test('a dnsmasq that holds port 67 is named', async () => {
  await using rack = await createRack('10.77.0.10/24')
  const dnsmasq = rack.server.start('dnsmasq', ['-d', '-C', '/dev/null', '-p0', '-9', '-F', '10.77.0.100,10.77.0.200'])
  await dnsmasq.waitFor('IP range')
  const { status, stderr } = await rack.failToServe(...ON_LINK)
  expect(status).toBe(1)
  expect(stderr.replace(/\s+/g, ' ')).toContain(`in use by dnsmasq (pid ${dnsmasq.pid})`)
})

test('a BMC gets the address of its URL by its MAC, and an unknown one keeps its own from the pool', async () => {
  const [known, unknown] = ['ac:1f:6b:00:00:01', 'ac:1f:6b:00:00:02']
  await using rack = await createRack(
    '10.77.0.10/24',
    '--bmc',
    '10.77.0.100',
    '--bmc-username',
    'root',
    '--bmc-password-stdin',
    '--bmc-mac',
    known,
  )
  async function leaseOf(mac: string) {
    await rack.client.mustRun('ip', ['link', 'set', 'eth0', 'address', mac])
    return (await rack.lease(rack.client, '-t', '10'))?.split(' ')[0]
  }
  const flags = [...ON_LINK, '--bmc-pool', '10.77.0.100-10.77.0.102']
  const first = await rack.serve(...flags)
  expect([await leaseOf(unknown), await leaseOf(known)]).toEqual(['ip=10.77.0.101/24', 'ip=10.77.0.100/24'])
  await first.stop()
  await rack.serve(...flags)
  expect([await leaseOf('ac:1f:6b:00:00:03'), await leaseOf(unknown)]).toEqual([
    'ip=10.77.0.102/24',
    'ip=10.77.0.101/24',
  ])
})

test('a machine in a second subnet of the link gets its address once --shared-network says so', async () => {
  await using rack = await createRack('10.78.0.10/24')
  expect((await rack.failToServe('--shared-network', '10.77.0.0')).stderr).toContain('is not a subnet')
  await rack.serve(...ON_LINK, '--shared-network', '10.77.0.0/24, 10.78.0.0/24')
  expect(await rack.lease()).toContain('ip=10.78.0.10/24')
})
