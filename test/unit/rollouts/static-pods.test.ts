import { digestOfJson } from '../../../src/common/json.ts'
import { manifestOf, refreshStaticPod, resolveStaticPod } from '../../../src/rollouts/static-pods/manifest.ts'
import { revisionsToKeep } from '../../../src/rollouts/static-pods/revisions.ts'

/** An API that accepts every pod, and has one Secret. */
const kube: any = {
  request: async () => ({}),
  get: async (path: string) =>
    path === '/api/v1/namespaces/default/secrets/live' ? { kind: 'Secret', data: { key: btoa('live') } } : undefined,
}

function pod(spec = {}, metadata = {}) {
  const containers = [{ name: 'main', image: 'edge:1', volumeMounts: [{ name: 'config', mountPath: '/config' }] }]
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'edge', ...metadata }, spec: { containers, ...spec } }
}
const map = (data) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'own' }, data })
const mounting = (configMap) => pod({ volumes: [{ name: 'config', configMap: { name: 'own', ...configMap } }] })

test("volumes from the manifest or the cluster become files, which the node's manifest mounts", async () => {
  const volumes = [
    { name: 'config', configMap: { name: 'own', items: [{ key: 'b', path: 'sub/b', mode: 0o400 }] } },
    { name: 'tls', secret: { secretName: 'live' } },
    { name: 'extra', configMap: { name: 'absent', optional: true } },
  ]
  const given = pod({ volumes }, { annotations: { 'metalman.dev/unrevisioned': 'tls' } })

  const resolved = await resolveStaticPod(kube, [given, map({ a: '1', b: '2' })])

  expect(resolved.volumes).toEqual({ config: [{ path: 'sub/b', mode: 0o400, content: btoa('2') }], extra: [] })
  expect(resolved.shared).toEqual({ tls: [{ path: 'key', mode: 0o644, content: btoa('live') }] })
  const { spec } = JSON.parse(manifestOf(resolved, 7))
  expect(spec.volumes.map(({ hostPath }) => hostPath.path)).toEqual(
    ['revisions/7/volumes/config', 'shared/tls', 'revisions/7/volumes/extra'].map(
      (path) => `/etc/kubernetes/static-pod-resources/edge/${path}`,
    ),
  )
  expect(spec.containers[0].volumeMounts[0].readOnly).toBe(true)
})

test.each([
  [[pod({}, { name: 'kube-apiserver' })], /is kubeadm's/],
  [[pod({}, { name: '../x' })], /cannot name a static pod/],
  [[pod(), pod()], /several Pods/],
  [[map({})], /no Pod/],
  [[mounting({})], /ConfigMap "own" is neither in the manifest nor in namespace "default"/],
  [[mounting({ items: [{ key: 'z', path: 'z' }] }), map({})], /key "z" of ConfigMap "own" is neither/],
  [[mounting({}), map({ '../a': '' })], /is no file name/],
  [[mounting({}), map({ port: 80 })], /is not text/],
  [[pod({ serviceAccountName: 'a' })], /cannot use a service account/],
  [[pod({}, { annotations: { 'metalman.dev/unrevisioned': 'typo' } })], /names "typo"/],
])('bad manifest %# is refused', async (objects, reason) => {
  await expect(resolveStaticPod(kube, objects)).rejects.toThrow(reason)
})

test('the order of fields makes no new revision, but the order of a list does', () => {
  expect(digestOfJson({ a: 1, b: [1, 2] })).toBe(digestOfJson({ b: [1, 2], a: 1 }))
  expect(digestOfJson({ b: [1, 2] })).not.toBe(digestOfJson({ b: [2, 1] }))
})

test('pruning keeps the last good revisions and those that run, however many have failed since', () => {
  const state: any = { latest: 20, good: [1, 2, 3, 4], nodes: { a: { current: 4 }, b: { current: 1 } } }

  expect([...revisionsToKeep(state)].sort((a, b) => a - b)).toEqual([1, 3, 4, 16, 17, 18, 19, 20])
})

test("a change in the cluster is followed, but keeps the manifest's own files, and a rollback", async () => {
  const volumes = [
    { name: 'config', configMap: { name: 'own' } },
    { name: 'tls', secret: { secretName: 'live' } },
  ]
  const first = await resolveStaticPod(kube, [pod({ volumes }), map({ a: '1' })])
  const changed: any = { get: async () => ({ kind: 'Secret', data: { key: btoa('new') } }) }

  const second = await refreshStaticPod(changed, first)
  const rolledBack = { ...first, followed: second.followed }

  expect(second.volumes).toMatchObject({ config: [{ content: btoa('1') }], tls: [{ content: btoa('new') }] })
  expect(await refreshStaticPod(changed, rolledBack)).toEqual(rolledBack)
})
