import { stringify } from 'yaml'
import { applyManifests } from '../../../src/inventory/apply.ts'
import { createMachine } from '../../../src/inventory/edit.ts'
import { readManifests } from '../../../src/inventory/manifest/read.ts'
import { openStore } from '../../../src/store/open.ts'
import { readSecretValue } from '../../../src/store/secrets.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir, writeTree } from '../../support/files.ts'
import { machine } from '../../support/machines.ts'

const host = (name, card, address) =>
  machine(name, { mac: `52:54:00:00:00:0${card}`, ipv4: `192.0.2.${address}`, subnetMask: '255.255.255.0' })
const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'bmc', namespace: 'lab' } }

async function inventory() {
  const dir = await tempDir()
  const store = await openStore({ stateDir: dir.join('state') })
  return {
    dir,
    store,
    async apply(documents, options = {}) {
      await writeTree(dir.path, { 'm.yaml': documents.map((document) => stringify(document)).join('---\n') })
      const { manifests, warnings } = await readManifests([dir.join('m.yaml')])
      return { warnings, outcomes: (await applyManifests(store, manifests, options)).map(({ outcome }) => outcome) }
    },
    addresses: async () => (await store.list('Machine')).map(({ spec }) => spec.host.netboot.dhcpLeases[0].ipv4),
    async [Symbol.asyncDispose]() {
      await store[Symbol.asyncDispose]()
      await dir[Symbol.asyncDispose]()
    },
  }
}

test('two machines can swap addresses in one apply', async () => {
  await using rack = await inventory()
  await rack.apply([host('a', 1, 11), host('b', 2, 12)])
  expect((await rack.apply([host('a', 1, 12), host('b', 2, 11)])).outcomes).toEqual(['configured', 'configured'])
  expect(await rack.addresses()).toEqual(['192.0.2.12', '192.0.2.11'])
})

test('every clash is listed with its holder, and the sound documents are not applied either', async () => {
  await using rack = await inventory()
  await rack.apply([host('a', 1, 11)])
  await expect(rack.apply([host('b', 2, 12), host('c', 1, 13), host('d', 4, 12)])).rejects.toThrow(
    /m.yaml:\d+:\d+: .*52:54:00:00:00:01.*"a".*\n.*m.yaml:\d+:\d+: .*192.0.2.12.*"b"/,
  )
  expect(await rack.addresses()).toEqual(['192.0.2.11'])
})

test('a duplicate MAC is bad input', async () => {
  await using rack = await inventory()
  await rack.apply([host('a', 1, 11)])
  await expect(rack.apply([host('b', 1, 12)])).rejects.toMatchObject({ code: 'in-use', exitCode: 2 })
})

test('a dry run reports the outcomes and stores nothing', async () => {
  await using rack = await inventory()
  expect((await rack.apply([host('a', 1, 11)], { dryRun: true })).outcomes).toEqual(['created'])
  expect(await rack.addresses()).toEqual([])
})

test('a List of a Secret and a ConfigMap is stored, with stringData winning over data', async () => {
  await using rack = await inventory()
  const items = [
    { ...secret, data: { user: 'cm9vdA==', password: 'b2xk' }, stringData: { password: 'né: 007' } },
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'seed' }, data: { 'user-data': '#cloud-config\n' } },
  ]
  await rack.apply([{ apiVersion: 'v1', kind: 'List', items }])
  const value = (key) => readSecretValue(rack.store, { ...secret.metadata, key })
  expect([await value('user'), await value('password')]).toEqual(['root', 'né: 007'])
  expect((await rack.store.get('ConfigMap', 'seed')).data).toEqual({ 'user-data': '#cloud-config\n' })
})

test("a Secret's values appear neither in the output nor in an error", async () => {
  await using dir = await tempDir()
  const apply = (document) => metalmanIn(dir.path)(['apply', '-f', '-', '--json'], { input: stringify(document) })
  const good = await apply({ ...secret, stringData: { password: 'hunter2' } })
  const bad = await apply({ ...secret, data: { password: 'hunter2!' } })
  expect([good.status, bad.status]).toEqual([0, 2])
  expect(JSON.stringify([good, bad])).not.toMatch(/hunter2|aHVudGVyMg/)
})

test('a file above the size limit is refused by name', async () => {
  await using dir = await tempDir({ 'big.yaml': Buffer.alloc(32 * 2 ** 20 + 1, '#') })
  await expect(readManifests([dir.join('big.yaml')])).rejects.toThrow('big.yaml is larger than the limit of 32 MiB')
})

test('addresses go to the cards in order, and each gateway to its own subnet', async () => {
  await using rack = await inventory()
  const settings = {
    mac: ['52-54-00-00-00-0A', '5254.0000.000b', '52540000000c'],
    ip: ['192.0.2.5/24', '198.51.100.5/25'],
    gateway: ['198.51.100.1'],
  }
  const { resource } = await createMachine(rack.store, 'n1', settings, { baseDir: rack.dir.path })
  expect(resource.spec.host.netboot.dhcpLeases).toEqual([
    { mac: '52:54:00:00:00:0a', ipv4: '192.0.2.5', subnetMask: '255.255.255.0' },
    { mac: '52:54:00:00:00:0b', ipv4: '198.51.100.5', subnetMask: '255.255.255.128', gateway: '198.51.100.1' },
    { mac: '52:54:00:00:00:0c' },
  ])
})
