import { existsSync } from 'node:fs'
import { readFile, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { memoryRegistry } from '../support/memory-registry.ts'
import { createNetwork } from '../support/netns.ts'
import { butaneFile, machineConfig, publisher } from '../support/payloads.ts'
import { firstBoot, ignitionProgram } from '../support/real-ignition.ts'
import { startServePxe } from '../support/serve.ts'

const SECRET = 'sésame\n'.repeat(1000)
const FILES = {
  'node.bu': `${butaneFile('/etc/secret', 'local: secret')}      mode: 0600
systemd:
  units:
    - name: hello.service
      enabled: true
      contents: "[Service]\\nExecStart=/bin/true\\n[Install]\\nWantedBy=multi-user.target\\n"
`,
  'files/secret': SECRET,
}
const NODE = ['node', 'node.bu', '--files-dir', 'files']

beforeAll(ignitionProgram, 300_000)

async function expectSuccess(stage) {
  const { status } = await stage.exited
  expect(status === 0 ? 'succeeded' : stage.output()).toBe('succeeded')
}

async function expectProvisioned(machine, fetching) {
  await expectSuccess(fetching)
  await using writing = machine.stage('files')
  await expectSuccess(writing)
  expect(await readFile(join(machine.root, 'etc/secret'), 'utf8')).toBe(SECRET)
}

test('Ignition on another host fetches through the pointer and writes the files, until a revoke', async () => {
  await using network = await createNetwork()
  const host = await network.addHost({ address: '10.77.0.10/24' })
  await using dir = await publisher(FILES)
  await using server = await startServePxe({ stateDir: dir.stateDir, namespace: network })
  const { stdout, pointer } = await dir.publish(...NODE)
  expect(pointer.url).toBe('https://10.77.0.1:8443/ignition')

  await using machine = await firstBoot(stdout, host)
  await using fetching = machine.stage('fetch')
  await expectProvisioned(machine, fetching)
  expect((await stat(join(machine.root, 'etc/secret'))).mode & 0o777).toBe(0o600)
  const presets = await readFile(join(machine.root, 'etc/systemd/system-preset/20-ignition.preset'), 'utf8')
  expect(presets).toBe('enable hello.service\n')
  await server.waitFor('10.77.0.10: sent payload "node"')

  expect((await dir.ignition('revoke', 'node', '--yes')).status).toBe(0)
  await using late = await firstBoot(stdout, host)
  await using refused = late.stage('fetch')
  expect((await refused.exited).status).toBe(1)
  expect(refused.output()).toContain('GET result: Unauthorized')
  expect(refused.output()).not.toContain('attempt #2')
  expect(existsSync(late.fetched)).toBe(false)
})

test('the certificate is good, at the first attempt, for an address that the server gained later', async () => {
  await using network = await createNetwork()
  const host = await network.addHost({ address: '10.77.0.10/24' })
  await using dir = await publisher(FILES)
  await using _server = await startServePxe({ stateDir: dir.stateDir, namespace: network })
  for (const address of ['10.77.0.2', '10.77.0.3']) {
    const { stdout } = await dir.publish(...NODE, '--url', `https://${address}:8443`)
    await network.ip('address', 'add', `${address}/24`, 'dev', network.bridge)
    await using machine = await firstBoot(stdout, host)
    await using fetching = machine.stage('fetch')
    await expectProvisioned(machine, fetching)
    expect(fetching.output()).not.toContain('attempt #2')
  }
})

test('Ignition keeps asking while the release is pulled, and through a restart of the server', async () => {
  await using registry = await memoryRegistry()
  const { reference, layer } = await registry.publish('v1', { '00.yaml': machineConfig('a', { '/etc/base': 'base' }) })
  registry.stall(layer)
  await using dir = await publisher(FILES)
  await using first = await startServePxe({ stateDir: dir.stateDir })
  await using machine = await firstBoot((await dir.publish(...NODE, '--release', reference)).stdout)
  await using fetching = machine.stage('fetch')
  await fetching.waitFor(/Service Unavailable[^]*Service Unavailable/)

  await first.stop()
  expect(await dir.list()).toMatchObject([{ state: 'building' }])
  await fetching.waitFor('connection refused')
  registry.intercept = undefined
  await using _second = await startServePxe({ stateDir: dir.stateDir, args: ['--https-port', `${first.ports.https}`] })
  await expectProvisioned(machine, fetching)
  expect(await readFile(join(machine.root, 'etc/base'), 'utf8')).toBe('base')
})

test("Ignition does not trust a server with another store's CA, and that server's log says so", async () => {
  await using dir = await publisher(FILES)
  await using other = await startServePxe({ stateDir: dir.join('other') })
  await using machine = await firstBoot((await dir.publish(...NODE, '--url', other.summary.httpsUrl)).stdout)
  await using fetching = machine.stage('fetch')
  await fetching.waitFor('certificate signed by unknown authority')
  await other.waitFor('it does not accept our certificate')
  expect(other.log()).not.toContain('refused a request')
})
