import fc from 'fast-check'
import { normalizeMac } from '../../../src/api/names.ts'
import { parseSelector } from '../../../src/api/selector.ts'
import { yamlDocuments } from '../../../src/common/yaml-documents.ts'
import { deleteMachines } from '../../../src/inventory/delete.ts'
import { createMachine, updateMachines } from '../../../src/inventory/edit.ts'
import { readManifests } from '../../../src/inventory/manifest/read.ts'
import { openStore } from '../../../src/store/open.ts'
import { readSecretValue } from '../../../src/store/secrets.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'

const mac = '52:54:00:00:00:01'
const options = { baseDir: '/srv' }
const unbounded = (spec) => `apiVersion: unbounded-cloud.io/v1alpha3
kind: Machine
metadata: {name: n1, labels: {unbounded-cloud.io/site: 007}}
spec: ${spec}
`

async function read(text) {
  await using dir = await tempDir({ 'm.yaml': text })
  return await readManifests([dir.path])
}

test('a machine is created, repeated, changed and deleted with its password', async () => {
  await using dir = await tempDir()
  await using store = await openStore({ stateDir: dir.path })
  const bmc = { bmc: 'https://bmc', 'bmc-username': 'root', bmcPassword: 'pw' }
  const create = (extra = {}) =>
    createMachine(store, 'n1', { mac: [mac], ip: ['10.0.0.5/24'], ...bmc, ...extra }, options)
  await expect(create({ ip: ['10.0.0.255/24'] })).rejects.toThrow('--ip: 10.0.0.255 is the broadcast address')
  await expect(create({ gateway: ['10.0.1.1'] })).rejects.toThrow('--gateway: 10.0.1.1 is outside 10.0.0.5/24')
  expect([(await create()).outcome, (await create()).outcome]).toEqual(['created', 'unchanged'])
  await expect(create({ bmcPassword: 'other' })).rejects.toMatchObject({ code: 'in-use' })
  expect(await readSecretValue(store, { name: 'n1-bmc', key: 'password' })).toBe('pw')
  const [{ resource }] = await updateMachines(
    store,
    { names: ['n1'] },
    { unset: ['ip'], 'netboot-image': 'dir:b' },
    options,
  )
  expect(resource.spec.host.netboot.dhcpLeases).toEqual([{ mac }])
  expect(resource.spec.host.netboot.netbootImage).toBe('dir:/srv/b')
  await deleteMachines(store, [resource], {}, {})
  expect([await store.list('Machine'), await store.list('Secret')]).toEqual([[], []])
})

test('of two racing commands one gets the MAC, and what get prints applies unchanged', async () => {
  await using dir = await tempDir()
  const metalman = metalmanIn(dir.path)
  const results = await Promise.all(['a', 'b'].map((name) => metalman(['machine', 'create', name, '--mac', mac])))
  const [winner, loser] = results[0].status === 0 ? ['a', results[1]] : (['b', results[0]] as any)
  expect(loser).toMatchObject({ status: 2, stderr: expect.stringContaining(`in use by machine "${winner}"`) })
  const input = (await metalman(['machine', 'get', winner])).stdout
  expect((await metalman(['apply', '-f', '-'], { input })).stdout).toBe(`machine/${winner} unchanged\n`)
})

test.each(['pxe: NETBOOT', 'host: {netboot: NETBOOT}'])('the unbounded shape %s is converted', async (shape) => {
  const netboot =
    '{dhcpLeases: [{mac: 525400000001}], redfish: {url: "https://b", username: u, passwordRef: {name: s}}}'
  const text = unbounded(`{agent: {image: x}, ${shape.replace('NETBOOT', netboot)}}`)
  const { manifests, warnings } = await read(Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'))
  expect(manifests[0].resource).toMatchObject({
    metadata: { labels: { 'metalman.dev/site': '007' } },
    spec: {
      host: { netboot: { dhcpLeases: [{ mac }], redfish: { deviceID: '1', passwordRef: { key: 'ssh-privatekey' } } } },
    },
  })
  expect(warnings).toEqual([expect.stringContaining('m.yaml:4:8: spec.agent: ignored')])
})

test('all faults are reported at once, each with its place', async () => {
  const text = `${unbounded(`{pxe: {dhcpLeases: [{mac: ${mac}, gatway: x}]}}`)}---\nkind: Secrt\n`
  await expect(read(text)).rejects.toThrow(
    /:4:\d+: spec.pxe.dhcpLeases\[0].gatway: .*"gateway".*\n.*:6:1: kind: .*"Secret"/,
  )
})

test('alias bombs and deep nesting are refused', async () => {
  const levels = Array.from({ length: 40 }, (_, level) => `k${level + 1}: &a${level + 1} [*a${level}, *a${level}]`)
  await expect(read(['k: &a0 x', ...levels].join('\n'))).rejects.toThrow('aliases expand')
  await expect(read('['.repeat(100_000))).rejects.toThrow('nested deeper')
})

test('any text survives being read as JSON, and any MAC being respelled', () => {
  const survives = fc.property(fc.array(fc.string()), fc.uint8Array({ minLength: 6, maxLength: 6 }), (texts, bytes) => {
    expect([...yamlDocuments(JSON.stringify(texts), 'f', () => {})][0].value).toEqual(texts)
    const octets = Buffer.from(bytes).toString('hex').match(/../g)!
    for (const joint of ['', '-', ':']) expect(normalizeMac(octets.join(joint).toUpperCase())).toBe(octets.join(':'))
  })
  fc.assert(survives, { seed: 1 })
})

test('selectors follow Kubernetes, but an empty one is refused', () => {
  const matches = (text) => parseSelector(text)({ rack: 'a', slot: '7' })
  expect(['rack=a', 'rack in (a, b),!gpu', 'gpu!=x', 'slot>6', 'rack'].filter((text) => !matches(text))).toEqual([])
  expect(['rack==b', 'rack notin (a)', 'constructor', 'slot<7'].filter(matches)).toEqual([])
  for (const text of ['', 'a=b,', 'a in (b']) expect(() => matches(text)).toThrow('selector')
})

test('a non-breaking space is named as the cause of a syntax error', async () => {
  await expect(read('apiVersion:\u00a0v1\nkind: Secret\n')).rejects.toThrow('non-breaking space')
})

test('a Machine of unbounded-cloud.io may have an empty BMC user name', async () => {
  const redfish = '{url: "https://bmc", username: "", passwordRef: {name: bmc}}'
  const { manifests } = await read(unbounded(`{pxe: {dhcpLeases: [{mac: "${mac}"}], redfish: ${redfish}}}`))
  expect(manifests[0].resource.spec.host.netboot.redfish.username).toBe('')
})
