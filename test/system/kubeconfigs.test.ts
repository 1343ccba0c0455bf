// Kubeconfigs that kubectl takes, against a real API server.
import { once } from 'node:events'
import { chmod, readFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { connect } from 'node:net'
import { parse } from 'yaml'
import { approveServingCsrs } from '../../src/cluster/serving-csr.ts'
import { connectByKubeconfig } from '../../src/kube/kubeconfig.ts'
import { metalmanIn } from '../support/cli.ts'
import { type ControlPlane, kubeconfigOf, startControlPlane } from '../support/control-plane.ts'
import { tempDir } from '../support/files.ts'
import { mustRun } from '../support/process.ts'

let api: ControlPlane
let token: string

beforeAll(async () => {
  api = await startControlPlane()
  await api.kubectl(
    api.kubeconfig,
    'create clusterrolebinding a --clusterrole=cluster-admin --serviceaccount=default:default'.split(' '),
  )
  token = (await api.must('POST', '/api/v1/namespaces/default/serviceaccounts/default/token', { spec: {} })).status
    .token
}, 600_000)

afterAll(() => api?.[Symbol.asyncDispose]())

const folderWith = (user: object, files = {}, url = api.url) =>
  tempDir({ 'kube/config': kubeconfigOf(url, api.ca.certificate, user), ...files })

/** From another folder than the file's, and then by what `cluster add` has stored. */
async function expectUsable(dir: { path: string; join: (path: string) => string }) {
  const metalman = (line: string) => metalmanIn(dir.join('state'))(line.split(' '), { cwd: dir.path })
  expect((await api.kubectl(dir.join('kube/config'), ['get', 'nodes'])).status).toBe(0)
  const results = [await metalman('cluster add c --kubeconfig kube/config'), await metalman('token list --cluster c')]
  expect(results).toMatchObject([{ status: 0 }, { status: 0 }])
  return results[0]!.stderr
}

test('a tokenFile is read from beside the kubeconfig', async () => {
  await using dir = await folderWith({ tokenFile: 'token' }, { 'kube/token': `${token}\n` })
  await expectUsable(dir)
})

test('an exec plugin is found by a relative path, is told of the cluster, and can be seen to speak', async () => {
  const apiVersion = 'client.authentication.k8s.io/v1'
  const credential = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token } })
  const plugin = `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >"$0.info"\necho 'Open this URL' >&2\necho '${credential}'\n`
  const exec = { apiVersion, command: './login', interactiveMode: 'IfAvailable', provideClusterInfo: true }
  await using dir = await folderWith({ exec }, { 'kube/login': plugin })
  await chmod(dir.join('kube/login'), 0o755)

  expect(await expectUsable(dir)).toMatch(/^Open this URL\nKubernetes/)
  expect(JSON.parse(await readFile(dir.join('kube/login.info'), 'utf8'))).toMatchObject({
    apiVersion,
    spec: { interactive: false, cluster: { server: api.url } },
  })
})

test('each of as-groups is impersonated', async () => {
  await using dir = await folderWith({ token, as: 'ann', 'as-groups': ['ops', 'system:masters'] })
  await expectUsable(dir)
})

test('HTTPS_PROXY leads to an API that has no other way', async () => {
  const asked: unknown[] = []
  const proxy = createServer().on('connect', (request, near) => {
    asked.push(request.url)
    const far = connect(Number(new URL(api.url).port), '127.0.0.1', () => near.write('HTTP/1.1 200 OK\r\n\r\n'))
    near
      .on('error', () => far.destroy())
      .pipe(far.on('error', () => near.destroy()))
      .pipe(near)
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  const config = parse(kubeconfigOf('https://api.invalid:6443', '', { token }))
  config.clusters[0].cluster['insecure-skip-tls-verify'] = true
  await using dir = await tempDir({ config: JSON.stringify(config) })
  const env = { HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}`, NO_PROXY: '', no_proxy: '' }

  const result = await metalmanIn(dir.join('state'))(['token', 'list', '--kubeconfig', dir.join('config')], { env })

  proxy.close()
  expect({ status: result.status, asked: asked[0] }).toEqual({ status: 0, asked: 'api.invalid:6443' })
})

test("a rollout approves a kubelet's serving certificate for its own addresses only", async () => {
  const csrs = '/apis/certificates.k8s.io/v1/certificatesigningrequests'
  await api.addNode('a', '192.0.2.1')
  // Its kubelet claims the API's address.
  await api.addNode('b', '127.0.0.1')
  for (const [name, node, address] of [
    ['own', 'a', '192.0.2.1'],
    ['another-nodes', 'b', '192.0.2.1'],
    ['the-apis', 'b', '127.0.0.1'],
  ]) {
    const words = `req -new -newkey rsa:2048 -nodes -keyout /dev/null -subj /O=system:nodes/CN=system:node:${node}`
    const request = btoa(
      await mustRun('openssl', [...words.split(' '), '-addext', `subjectAltName=DNS:${node},IP:${address}`]),
    )
    const spec = { request, signerName: 'kubernetes.io/kubelet-serving', usages: ['digital signature', 'server auth'] }
    await api.must(
      'POST',
      csrs,
      { metadata: { name }, spec },
      await api.clientOf(`system:node:${node}`, 'system:nodes'),
    )
  }

  await approveServingCsrs(await connectByKubeconfig(api.kubeconfig), async () => new Map())

  const { items } = await api.must('GET', csrs)
  expect(items.filter(({ status }) => status.conditions).map(({ metadata }) => metadata.name)).toEqual(['own'])
})
