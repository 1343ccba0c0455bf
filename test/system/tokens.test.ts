import { readFile, writeFile } from 'node:fs/promises'
import { metalmanIn } from '../support/cli.ts'
import { type ControlPlane, kubeconfigOf, startControlPlane } from '../support/control-plane.ts'
import { tempDir } from '../support/files.ts'
import { mustRun } from '../support/process.ts'
import { until } from '../support/wait.ts'

let api: ControlPlane
let dir: Awaited<ReturnType<typeof tempDir>>
const metalman = (...words: string[]) => metalmanIn(dir.join('state'))([...words, '--kubeconfig', api.kubeconfig])
const kubectl = (file: string, ...words: string[]) => api.kubectl(file, words)
const whoAmI = (token: string) => api.request('POST', '/apis/authentication.k8s.io/v1/selfsubjectreviews', {}, token)
const refused = (token: string) =>
  until('the token to be refused', async () => (await whoAmI(token)).status === 401, 30_000, 250)

beforeAll(async () => {
  ;[api, dir] = [await startControlPlane(), await tempDir()]
}, 600_000)

afterAll(() => Promise.all([api, dir].map((each) => each?.[Symbol.asyncDispose]())))

test('a token authenticates, is listed without its secret, and stops when it is deleted', async () => {
  const token = (await metalman('token', 'create', '--description', 'rack 7')).stdout.trim()
  const [id, secret] = token.split('.')

  expect(token).toMatch(/^[a-z0-9]{6}\.[a-z0-9]{16}$/)
  expect((await whoAmI(token)).body.status.userInfo).toMatchObject({
    username: `system:bootstrap:${id}`,
    groups: expect.arrayContaining(['system:bootstrappers:kubeadm:default-node-token']),
  })
  const listings = [(await metalman('token', 'list')).stdout, (await metalman('token', 'list', '--json')).stdout]
  expect(listings[0]).toMatch(new RegExp(`${id} +(1h|59m).* rack 7`))
  expect(listings.join()).not.toContain(secret)

  expect(await metalman('token', 'delete', id, 'zzzzzz')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('zzzzzz'),
  })
  expect((await metalman('token', 'delete', id, '--dry-run')).status).toBe(0)
  expect(await metalman('token', 'delete', token)).toMatchObject({ status: 0, stdout: `token/${id} deleted\n` })
  await refused(token)
})

test('a token stops when its time is up', async () => {
  const { token, expiresAt } = JSON.parse((await metalman('token', 'create', '--ttl', '1s', '--json')).stdout)

  await until('its expiry', () => Date.now() > Date.parse(expiresAt))

  expect((await whoAmI(token)).status).toBe(401)
})

test('a bootstrap kubeconfig may ask for a node certificate, and do nothing else', async () => {
  const file = dir.join('bootstrap.conf')
  await writeFile(file, (await metalman('token', 'create', '--print', 'kubeconfig')).stdout)

  expect((await kubectl(file, 'auth', 'can-i', 'create', 'certificatesigningrequests')).stdout).toBe('yes\n')
  expect((await kubectl(file, 'get', 'secrets', '-A')).stderr).toContain('forbidden')
})

test("a join command is word for word kubeadm's own", async () => {
  await api.publish(kubeconfigOf(api.url, api.ca.certificate))
  const ours = (await metalman('token', 'create', '--print', 'join-command')).stdout.trim()
  const theirs = await mustRun(api.kubeadm, ['token', 'create', '--print-join-command', '--kubeconfig', api.kubeconfig])

  const masked = (command: string) => command.trim().replace(/--token \S+/, '--token T')
  expect(masked(ours)).toBe(masked(theirs))
})

test('the cluster signs a kubeconfig for an administrator or a named user, and kubectl reads the merge', async () => {
  const file = dir.join('config')
  await writeFile(file, await readFile(api.kubeconfig))

  await metalman('cluster', 'kubeconfig', '--merge', '-o', file)
  const named = await metalman(
    'cluster',
    'kubeconfig',
    '--merge',
    '-o',
    file,
    '--user',
    'ci',
    '--group',
    'bots',
    '--ttl',
    '1h',
    '--json',
  )

  expect(Date.parse(JSON.parse(named.stdout).expiresAt) - Date.now()).toBeLessThanOrEqual(3_600_000)
  expect((await kubectl(file, 'config', 'current-context')).stdout).toBe('test\n')
  expect((await kubectl(file, '--context', 'admin@metalman-test', 'auth', 'can-i', '*', '*')).stdout).toBe('yes\n')
  expect((await kubectl(file, '--context', 'ci@metalman-test', 'auth', 'whoami')).stdout).toMatch(/ci\n.*bots/)
  expect((await kubectl(file, '--context', 'ci@metalman-test', 'auth', 'can-i', 'get', 'pods')).stdout).toBe('no\n')
})
