import { cluster, startJoinRack } from '../../support/join-rack.ts'

const PLANE = { role: 'control-plane' }
const lab = (more = {}) => cluster('c', { binaries: { source: 'bin' }, controlPlane: { cni: 'none' }, ...more })

test('the init passes on when its holder fails, and a worker waits for it without being given a key', async () => {
  await using rack = await startJoinRack()
  await rack.apply([lab(), rack.member('cp-1', PLANE), rack.member('cp-2', PLANE), rack.member('w')], '--provision')
  const [first, second, worker] = await Promise.all(['cp-1', 'cp-2', 'w'].map(rack.boot))

  expect(await first.turn()).toMatchObject({
    action: 'init',
    endpoint: '127.0.0.10:6443',
    'pki/ca.key': expect.any(String),
  })
  for (const [node, reason] of [
    [second, /control plane cp-1/],
    [worker, /a control plane to initialize/],
  ] as const) {
    await rack.until(`${node.name} to be told why`, async () => reason.test((await node.askTurn()).text))
  }

  await first.report('failed', 'kubeadm init failed: no route')

  expect(await second.turn()).toMatchObject({ action: 'init', endpoint: '127.0.0.11:6443' })
  await rack.phase('cp-1', 'Failed')
  expect((await rack.status('cp-1')).message).toContain('no route')
  expect((await first.askTurn()).status).not.toBe(200)
  expect(await worker.askTurn()).toMatchObject({ status: 202, text: expect.not.stringContaining('pki') })
})

test('a machine is held by its initializers, gets only its own programs, and fails when it stays silent', async () => {
  await using rack = await startJoinRack()
  const manifest = rack.member('cp', PLANE)
  const held = { ...manifest, metadata: { name: 'cp', annotations: { 'metalman.dev/initializers': 'ipam' } } }
  await rack.apply([lab({ bootstrap: { joinTimeout: '3s' } }), held], '--provision')
  const stage = async () => (await rack.store.list('MachineOperation'))[0].status?.targets?.[0]
  await rack.until('the hold', async () => (await stage())?.message === 'held by ipam')
  expect((await rack.status('cp'))?.install).toBeUndefined()

  await rack.apply([manifest])
  const node = await rack.boot('cp')

  const [kubeadm] = (await rack.status('cp')).install.join.binaries
  expect((await node.ask(`binaries/${kubeadm.sha256}`)).text).toBe('the kubeadm')
  expect((await node.ask(`binaries/${'0'.repeat(64)}`)).status).toBe(404)
  await rack.phase('cp', 'Failed')
  expect((await rack.status('cp')).message).toMatch(/has not asked to join.*journalctl/)
})
