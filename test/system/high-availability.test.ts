import { once } from 'node:events'
import { cp, rm } from 'node:fs/promises'
import { connect, createServer, type Socket } from 'node:net'
import { OpenResources } from '../../src/server/resources.ts'
import { machine } from '../support/machines.ts'
import { createNetwork } from '../support/netns.ts'
import { relayedOffer } from '../support/relay.ts'
import { diskLine, fieldsOf, finishEvent } from '../support/scripted-installer.ts'
import { startServePxe } from '../support/serve.ts'
import { startStoreCluster, type StoreCluster } from '../support/store-cluster.ts'
import { until } from '../support/wait.ts'
import { writeTree } from '../support/files.ts'

const TEST_MS = 240_000
const [MAC, ADDRESS, FLOATING] = ['52:54:00:00:00:01', '10.77.0.50', '10.77.0.9']
const TO_SOCKET = `
const net = require('node:net')
net.createServer((near) => require('node:stream').pipeline(near, net.connect(process.argv[1]), near, () => {}))
  .listen(6443, '127.0.0.1', () => console.log('listening'))`

let cluster: StoreCluster
beforeAll(async () => void (cluster = await startStoreCluster()), 900_000)
beforeEach(() => cluster.clear())
afterAll(() => cluster?.[Symbol.asyncDispose]())

/** Two hosts with a server each, and a machine, on one link. Each server has its own cache and way to the API. */
async function startSite() {
  const resources = new OpenResources()
  const network = resources.add(await createNetwork())
  const client = await network.addHost({ address: `${ADDRESS}/24`, mac: MAC })
  const lease = { mac: MAC, ipv4: ADDRESS, subnetMask: '255.255.255.0' }
  await cluster.must(cluster.apply(machine('n1', lease, { image: cluster.dir.join('disk.raw') })))

  async function addServer(address: string) {
    const host = await network.addHost({ address: `${address}/24` })
    const own = cluster.dir.join(host.name)
    await cp(cluster.dir.join('boot'), `${own}/boot`, { recursive: true })
    const sockets: Socket[] = []
    let isCut = false
    const way = createServer((near) => {
      sockets.push(near.on('error', () => {}))
      if (isCut) return
      const far = connect(Number(new URL(cluster.api.url).port), '127.0.0.1').on('error', () => {})
      sockets.push(far)
      near.pipe(far).pipe(near)
    })
    await once(way.listen(`${own}/api`), 'listening')
    const reset = () => sockets.splice(0).forEach((socket) => socket.destroy())
    resources.add({ [Symbol.dispose]: () => way.close() && reset() })
    await host.start(process.execPath, ['-e', TO_SOCKET, `${own}/api`]).waitFor('listening')
    const env = await cluster.environmentOf('metalman', 'https://127.0.0.1:6443')
    const args = ['--dhcp-interface', 'eth0', '--floating-ip', FLOATING, '--default-netboot-image', `dir:${own}/boot`]
    const server = await startServePxe({
      stateDir: own,
      namespace: host,
      env,
      args: [...args, '--log-format', 'json', '--log-level', 'debug'],
    })
    return {
      ...server,
      address,
      own,
      timesOf: (type: string) =>
        server.events().flatMap((event) => (event.type === type ? Date.parse(event.time) : [])),
      hasAddress: async () => (await host.ip('address')).includes(FLOATING),
      /** As a firewall does: without a word to either side. */
      cutOff() {
        isCut = true
        for (const socket of sockets) socket.unpipe().pause()
      },
      /** As after a failover of the API's address: only new connections work. */
      silence: () => sockets.forEach((socket) => socket.unpipe().pause()),
      reconnect() {
        isCut = false
        reset()
      },
    }
  }

  const udhcpc = ['-f', '-q', '-n', '-i', 'eth0', '-T', '1', '-s', '/bin/true']
  return {
    client,
    leader: await addServer('10.77.0.2'),
    standby: await addServer('10.77.0.3'),
    getsLease: async (tries: number) => (await client.run('udhcpc', [...udhcpc, '-t', String(tries)])).status === 0,
    curl: (...words: string[]) =>
      client.mustRun('curl', [
        '-fsS',
        '--noproxy',
        '*',
        '-m',
        '3',
        '--retry',
        '20',
        '--retry-delay',
        '1',
        '--retry-all-errors',
        ...words,
      ]),
    [Symbol.asyncDispose]: () => resources[Symbol.asyncDispose](),
  }
}

test(
  'after a kill the standby answers within 20 s, and the install that was in flight completes',
  async () => {
    await using site = await startSite()
    const { leader, standby, curl } = site
    expect([leader.summary.leader, standby.summary.leader, await site.getsLease(3)]).toEqual([true, false, true])
    await cluster.must(cluster.metalman('machine', 'repave', 'n1', '--yes'))
    const ticket = fieldsOf(await curl(`http://${FLOATING}:8880/install/ticket`))
    await writeTree(cluster.dir.path, { 'ca.pem': atob(ticket.ca) })
    const ask = (path: string, ...words: string[]) =>
      curl(
        '--cacert',
        cluster.dir.join('ca.pem'),
        '-H',
        `Authorization: Bearer ${ticket.token}`,
        ...words,
        `${ticket.url}/install/${path}`,
      )
    await ask('plan', '--data-binary', diskLine('sda', 'S1'))
    expect(standby.timesOf('offer')).toEqual([])

    const killedAt = Date.now()
    await leader.stop('SIGKILL')
    await rm(`${leader.own}/cache`, { recursive: true })

    expect(await site.getsLease(30)).toBe(true)
    expect(standby.timesOf('offer')[0] - killedAt).toBeLessThan(20_000)
    expect([await leader.hasAddress(), await until('the address', standby.hasAddress)]).toEqual([false, true])
    expect(await ask('layout')).not.toBe('')
    const seed = (await ask('config/user-data')) + (await ask('config/vendor-data'))
    await ask('report', '--data-binary', 'stage=written\n')
    await curl('--data-binary', finishEvent('modules-final'), seed.match(/http:\/\/[^\s"']+first-boot[^\s"']+/)![0])
    await cluster.must(cluster.metalman('machine', 'wait', 'n1', '--for', 'phase=Provisioned'))
    const [{ status }] = JSON.parse((await cluster.metalman('operation', 'list', '--json')).stdout)
    expect(status.targets[0].attempts).toBe(1)
    expect(leader.log() + standby.log()).not.toMatch(/forbidden/)
  },
  TEST_MS,
)

test(
  'a leader that is cut off gives way first and serves on, and takes over within 5 s of a clean stop',
  async () => {
    await using site = await startSite()
    const { leader: first, standby: second } = site

    first.cutOff()
    await until('the standby to answer', async () => (await site.getsLease(1)) && second.timesOf('offer')[0], 60_000)

    const [[gaveWay], [tookOver]] = [first.timesOf('gave-way'), second.timesOf('leading')]
    expect(first.timesOf('offer').at(-1)).toBeLessThanOrEqual(gaveWay)
    expect(gaveWay).toBeLessThan(tookOver)
    expect(await first.hasAddress()).toBe(false)
    expect(await relayedOffer(MAC, { server: first.address, relay: ADDRESS, from: site.client })).toBe(ADDRESS)
    expect(await site.curl(`http://${first.address}:8880/kernel`)).toBe('kernel')

    first.reconnect()
    await until('the old leader to see the new one', () => first.timesOf('standing-by')[0])
    const stoppedAt = Date.now()
    await second.stop()

    expect(await site.getsLease(30)).toBe(true)
    expect(first.timesOf('offer').at(-1) - stoppedAt).toBeLessThan(5000)
    await cluster.must(cluster.metalman('machine', 'repave', 'n1', '--yes'))
    expect(await site.curl(`http://${FLOATING}:8880/install/ticket`)).toContain('token=')
  },
  TEST_MS,
)

test(
  'a leader whose connections go silent renews its lease over a new one, in time',
  async () => {
    await using site = await startSite()
    const leases = '/apis/coordination.k8s.io/v1/namespaces/metalman-system/leases'
    const renewedAt = async () => Date.parse((await cluster.api.must('GET', leases)).items[0].spec.renewTime)

    site.leader.silence()
    const deadline = Date.now() + 10_000
    await until('a renewal past the deadline', async () => (await renewedAt()) > deadline)

    expect([site.leader.timesOf('gave-way'), site.standby.timesOf('leading')]).toEqual([[], []])
  },
  TEST_MS,
)
