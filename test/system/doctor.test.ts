import { BIN, cleanEnvironment } from '../support/cli.ts'
import { startDnsmasq } from '../support/dnsmasq.ts'
import { tempDir } from '../support/files.ts'
import { createNetwork } from '../support/netns.ts'
import { startServePxe } from '../support/serve.ts'

async function startHost() {
  const [dir, network] = [
    await tempDir({ 'boot/metadata.yaml': 'dhcpBootImageName: a\n', 'boot/a': '' }),
    await createNetwork(),
  ]
  const run = (words: string[], before: string[] = [], input = '') =>
    network.run('env', [...before, process.execPath, BIN, ...words], {
      env: cleanEnvironment(dir.join('state')),
      cwd: dir.path,
      input,
    })
  async function doctor(flags = ['--dhcp-interface', 'br0'], before: string[] = []) {
    const { status, stdout } = await run(['doctor', '--json', '--timeout', '2s', ...flags], before)
    const faults = JSON.parse(stdout).filter(({ status, check }) => status !== 'ok' && check !== 'disk space')
    expect(faults.filter(({ remedy }) => !remedy)).toEqual([])
    return { status, faults: faults.map(({ status, check, message }) => `${status} ${check}: ${message}`) }
  }
  return {
    dir,
    network,
    run,
    doctor,
    [Symbol.asyncDispose]: () => network[Symbol.asyncDispose]().then(dir[Symbol.asyncDispose]),
  }
}

test('a fit host passes, also while its own server runs', async () => {
  await using host = await startHost()
  await host.network.addHost()
  await host.run([
    'machine',
    'create',
    'n1',
    '--mac',
    '52:54:00:00:00:01',
    '--ip',
    '10.77.0.5/24',
    '--netboot-image',
    'dir:boot',
  ])
  await using _server = await startServePxe({
    stateDir: host.dir.join('state'),
    namespace: host.network,
    args: ['--dhcp-interface', 'br0'],
  })

  expect(await host.doctor()).toEqual({ status: 0, faults: [] })
})

test('each fault of a host is named, and no other link is probed', async () => {
  await using host = await startHost()
  await using elsewhere = await createNetwork('10.88.0.2/24')
  await host.network.connect({ name: 'uplink', address: '10.88.0.1/24' }, elsewhere, { name: 'port', bridge: 'br0' })
  const bystander = await startDnsmasq(elsewhere, ['--dhcp-range=10.88.0.100,10.88.0.200'])
  await startDnsmasq(await host.network.addHost({ address: '10.77.0.2/24' }), ['--dhcp-range=10.77.0.100,10.77.0.200'])
  host.network.start('busybox', ['httpd', '-f', '-p', '8880', '-h', host.dir.path])
  const bmc = ['--bmc', '10.77.0.1:1', '--bmc-username', 'root', '--bmc-password-stdin']
  const images = ['--netboot-image', 'dir:gone', '--image', 'debian:13']
  await host.run(
    ['machine', 'create', 'n1', '--mac', '52:54:00:00:00:01', '--ip', '10.1.0.5/24', ...bmc, ...images],
    [],
    'pw',
  )
  const cluster = {
    apiVersion: 'metalman.dev/v1alpha1',
    kind: 'Cluster',
    metadata: { name: 'c' },
    spec: { kubeconfigRef: { name: 'c', key: 'k' } },
  }
  await host.run(['apply', '-f', '-'], [], JSON.stringify(cluster))

  expect(await host.doctor()).toEqual({
    status: 1,
    faults: [
      /^fail ports: .*8880.* by busybox \(pid/,
      /^warn leases: .*: n1$/,
      /^warn other DHCP: 10.77.0.2 offers addresses on br0$/,
      /^fail images: .*gone/,
      /^warn images: debian:13, for n1, is not in the cache/,
      /^fail BMCs: .*n1/,
      /^fail clusters: cluster "c": there is no secret/,
    ].map((pattern) => expect.stringMatching(pattern)),
  })
  expect(bystander.output()).not.toContain('DHCPDISCOVER')
  const { faults } = await host.doctor(['--dhcp-interface', 'eth9'], ['setpriv', '--bounding-set=-all'])
  expect(faults.join('\n')).toMatch(/fail privileges: TFTP[^]*fail interface: .*"eth9"/)
})
