import { X509Certificate } from 'node:crypto'
import { readFile, writeFile } from 'node:fs/promises'
import { parse } from 'yaml'
import { openStore } from '../../../src/store/open.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { cluster } from '../../support/join-rack.ts'

let dir
beforeEach(async () => void (dir = await tempDir()))
afterEach(() => dir[Symbol.asyncDispose]())
const metalman = (line: string, input?: object) =>
  metalmanIn(dir.join('state'))(line.split(' '), { cwd: dir.path, input: input && JSON.stringify(input) })

test('a new cluster has an administrator before any machine boots, and takes its CAs with it', async () => {
  const create = 'cluster create c --endpoint api.example.com --cni none'
  expect([(await metalman(create)).status, (await metalman(create)).status]).toEqual([0, 0])
  expect(await metalman('cluster create c')).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/other settings/),
  })

  const { clusters, users } = parse((await metalman('cluster kubeconfig --ttl 1h')).stdout)
  const ca = new X509Certificate(atob(clusters[0].cluster['certificate-authority-data']))
  const admin = new X509Certificate(atob(users[0].user['client-certificate-data']))
  expect(clusters[0].cluster.server).toBe('https://api.example.com:6443')
  expect(admin.verify(ca.publicKey)).toBe(true)
  expect(Date.parse(admin.validTo) - Date.now()).toBeLessThanOrEqual(3_600_000)
  expect((await metalman('cluster list --json')).stdout).not.toMatch(/PRIVATE|LS0t/)

  await metalman('cluster delete c --yes')
  await using store = await openStore({ stateDir: dir.join('state') })
  expect([await store.list('Cluster'), await store.list('Secret')]).toEqual([[], []])
})

test("a merge keeps the user's entries, comments and context, and leaves alone what is no kubeconfig", async () => {
  const own = '# mine\nkind: Config\ncurrent-context: work\ncontexts:\n- name: work # at the office\n  context: {}\n'
  await writeFile(dir.join('config'), own)
  await writeFile(dir.join('notes'), 'kind: Pod\n')
  await metalman('cluster create c --endpoint 10.0.0.1')

  for (const _ of [1, 2]) await metalman('cluster kubeconfig --merge -o config')

  const merged = await readFile(dir.join('config'), 'utf8')
  expect(merged.startsWith(own)).toBe(true)
  expect(parse(merged)).toMatchObject({ 'current-context': 'work', clusters: [{ name: 'metalman-c' }] })
  expect((await metalman('cluster kubeconfig --merge -o notes')).status).toBe(2)
  expect(await readFile(dir.join('notes'), 'utf8')).toBe('kind: Pod\n')
})

test.each([
  [{ version: 'latest' }, /version.*v1.34.3/],
  [{ controlPlane: { podSubnet: '10.96.0.0/16' } }, /overlap/],
  [{ controlPlane: { kubeadmConfig: 'kind: ClusterConfiguration\nnetworking: {}' } }, /cannot set networking/],
  [{ inCluster: true, controlPlane: { endpoint: 'api' } }, /only for clusters that metalman creates/],
  [{ node: { files: [{ path: '/etc/../x', inline: '' }] } }, /plain path/],
  [{ node: { noProxy: ['a\nb'] } }, /noProxy/],
])('%j is refused', async (spec, fault) => {
  expect(await metalman('apply -f -', cluster('c', spec))).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(fault),
  })
})

test('what kubeadm init has read cannot be changed afterwards', async () => {
  await metalman('apply -f -', cluster('c'))
  await using store = await openStore({ stateDir: dir.join('state') })
  const status = { initializedAt: new Date().toISOString(), endpoint: '10.0.0.1:6443' }
  await store.commit([{ action: 'update-status', resource: { ...cluster('c'), status } }])

  const moved = await metalman('apply -f -', cluster('c', { controlPlane: { endpoint: '10.0.0.2', dnsDomain: 'x' } }))
  const named = await metalman('apply -f -', cluster('c', { controlPlane: { endpoint: '10.0.0.1' } }))

  expect(moved).toMatchObject({ status: 2, stderr: expect.stringMatching(/dnsDomain cannot[^]*endpoint cannot/) })
  expect(named.status).toBe(0)
})
