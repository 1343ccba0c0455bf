import { readFile, writeFile } from 'node:fs/promises'
import { parse } from 'yaml'
import { freePort, kubeconfigOf, newAuthority, startControlPlane } from '../support/control-plane.ts'
import { cluster, startJoinRack } from '../support/join-rack.ts'
import { call } from '../support/scripted-installer.ts'

const TEST_MS = 600_000

test(
  'an added cluster is followed from its kubeconfig to cluster-info, through a new CA, a bad value and an outage',
  async () => {
    await using api = await startControlPlane()
    await using rack = await startJoinRack({ env: { METALMAN_APISERVER_URL: 'https://override.example:8443' } })
    const status = async () => (await rack.store.get('Cluster', 'c'))!.status as any
    const reaches = (what: string, probe: (status: any) => unknown) =>
      rack.until(what, async () => probe(await status()))

    expect(
      (await rack.metalman('cluster', 'add', 'c', '--kubeconfig', api.kubeconfig, '--binaries', 'bin')).status,
    ).toBe(0)
    expect((await status()).info).toEqual({
      server: api.url,
      ca: api.ca.certificate,
      source: 'kubeconfig',
      version: expect.stringMatching(/^v1\.34\.3/),
      madeByKubeadm: false,
    })

    const next = await newAuthority('kubernetes-next')
    await api.publish(kubeconfigOf('https://api.example:6443', api.ca.certificate + next.certificate))
    await reaches(
      'both CAs',
      ({ info }) => info.ca.includes(next.certificate) && info.server === 'https://api.example:6443',
    )
    // The stored kubeconfig knows only the old CA.
    await api.serveWith(next)
    await api.publish(kubeconfigOf('https://api.example:6443', next.certificate))
    await reaches('the new CA alone', ({ info }) => info.ca === next.certificate)

    await api.publish('clusters: []')
    await reaches('the bad value to be noticed', ({ conditions }) => conditions[0].reason === 'BadClusterInfo')
    expect((await status()).info.ca).toBe(next.certificate)
    await api.publish(kubeconfigOf('https://api.example:6443', next.certificate))

    await rack.apply([rack.member('n1')], '--provision')
    const turn = await (await rack.boot('n1')).turn()
    expect(parse(atob(turn['bootstrap.conf'])).clusters[0].cluster).toEqual({
      server: 'https://override.example:8443',
      'certificate-authority-data': btoa(next.certificate),
    })
    const template = await call(`${rack.server().summary.serveUrl}/api`, { localAddress: rack.addresses.get('n1') })
    expect(template.text).toBe('https://override.example:8443')

    await api.stopApi()
    await reaches('the outage to be noticed', ({ conditions }) => conditions[0].reason === 'Unreachable')
    expect((await status()).info.ca).toBe(next.certificate)
    expect((await rack.health('readyz')).status).toBe(200)
  },
  TEST_MS,
)

test(
  'of ten racing control planes one initializes, a failed one hands on, and the rest join one at a time',
  async () => {
    await using rack = await startJoinRack()
    const port = await freePort()
    const network = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'network', namespace: 'pods' } }
    const objects = [network, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'pods' } }]
    await writeFile(rack.dir.join('cni.yaml'), objects.map((one) => JSON.stringify(one)).join('\n---\n'))
    const spec = { binaries: { source: 'bin' }, controlPlane: { endpoint: `127.0.0.1:${port}`, cni: 'cni.yaml' } }
    const names = Array.from({ length: 10 }, (_, index) => `cp-${index}`)
    await rack.apply(
      [cluster('c', spec), ...names.map((name) => rack.member(name, { role: 'control-plane' }))],
      '--provision',
    )
    // Before any machine has booted.
    await rack.metalman('cluster', 'kubeconfig', 'c', '-o', 'early.conf')
    let waiting = await Promise.all(names.map(rack.boot))

    /** All ask at once until one is let through, and then some more. */
    async function race(action: string) {
      const granted = new Set<(typeof waiting)[0]>()
      const round = () =>
        Promise.all(waiting.map(async (node) => (await node.askTurn()).status === 200 && granted.add(node)))
      await rack.until(`a turn to ${action}`, () => round().then(() => granted.size > 0))
      for (let count = 0; count < 3; count++) await round()
      expect(granted.size).toBe(1)
      const [winner] = granted
      const turn = await winner.turn()
      expect(turn.action).toBe(action)
      waiting = waiting.filter((node) => node !== winner)
      return { winner, turn }
    }

    await (await race('init')).winner.report('failed', 'no disk space')
    const { winner, turn } = await race('init')
    await using api = await startControlPlane({
      port,
      authority: { certificate: atob(turn['pki/ca.crt']), key: atob(turn['pki/ca.key']) },
    })
    await rack.restart()
    expect((await winner.report('joined')).status).toBe(200)
    while (waiting.length > 0) await (await race('join')).winner.report('joined')

    await rack.until(
      'the pod network',
      async () => (await api.request('GET', '/api/v1/namespaces/pods/configmaps/network')).status === 200,
    )
    const { users, clusters } = parse(await readFile(rack.dir.join('early.conf'), 'utf8'))
    const early = {
      certificate: atob(users[0].user['client-certificate-data']),
      key: atob(users[0].user['client-key-data']),
    }
    expect(clusters[0].cluster.server).toBe(api.url)
    const { status } = await api.must('POST', '/apis/authentication.k8s.io/v1/selfsubjectreviews', {}, early)
    expect(status.userInfo.groups).toContain('kubeadm:cluster-admins')
  },
  TEST_MS,
)
