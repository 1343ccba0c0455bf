// A server on a large fleet in Kubernetes: how soon it is ready, its memory, and its writes while nothing happens.
import { readFile } from 'node:fs/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import pLimit from 'p-limit'
import { connectByKubeconfig } from '../src/kube/kubeconfig.ts'
import { machine } from '../test/support/machines.ts'
import { startServePxe } from '../test/support/serve.ts'
import { startStoreCluster, type StoreCluster } from '../test/support/store-cluster.ts'
import type { Finding } from './finding.ts'

const MACHINES = 10_000
const IDLE_MS = 70_000
const GOAL = { seconds: 10, megabytes: 400 }

function machineNumber(index: number): object {
  const [high, low] = [Math.floor(index / 250), (index % 250) + 1]
  const mac = `52:54:00:00:${[high, low].map((octet) => octet.toString(16).padStart(2, '0')).join(':')}`
  const lease = { mac, ipv4: `10.1.${high}.${low}`, subnetMask: '255.255.0.0', gateway: '10.1.255.254' }
  const redfish = {
    url: `https://10.2.${high}.${low}`,
    username: 'root',
    passwordRef: { name: 'bmc', key: 'password' },
  }
  return machine(`n${index}`, lease, { image: 'debian:13', redfish }, { labels: { rack: `r${high}` } }) as object
}

/** By the API server's own count, of all that metalman could write. */
async function writes({ api }: StoreCluster): Promise<number> {
  const lines = String(await api.must('GET', '/metrics')).match(/^apiserver_request_total\{.*$/gm) ?? []
  const isOurs = /group="metalman.dev"|resource="(?:secrets|configmaps|events)"/
  const counted = lines.filter((line) => isOurs.test(line) && !/verb="(?:GET|LIST|WATCH)"/.test(line))
  return counted.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0)
}

async function secondsFor<T>(work: () => Promise<T>): Promise<[number, T]> {
  const startedAt = performance.now()
  const result = await work()
  return [(performance.now() - startedAt) / 1000, result]
}

export async function run(): Promise<Finding[]> {
  await using cluster = await startStoreCluster()
  const kube = await connectByKubeconfig(cluster.api.kubeconfig)
  const create = (index: number): Promise<unknown> =>
    kube.create('/apis/metalman.dev/v1alpha1/machines', machineNumber(index))
  await pLimit(16).map(Array(MACHINES).keys(), create)
  const [peerSeconds] = await secondsFor(() => cluster.must(cluster.kubectl(['get', 'machines', '-o', 'name'])))
  const before = await writes(cluster)
  if (before < MACHINES) throw new Error("the API server's metrics do not count writes as expected")

  const env = await cluster.environmentOf('metalman')
  const [seconds, server] = await secondsFor(() => startServePxe({ stateDir: cluster.dir.join('cache'), env }))
  await using _running = server
  if (server.summary.machines !== MACHINES) throw new Error(`the server has ${server.summary.machines} machines`)
  await sleep(IDLE_MS)
  const megabytes = Number(/VmHWM:\s*(\d+)/.exec(await readFile(`/proc/${server.pid}/status`, 'utf8'))?.[1]) / 1000
  const written = (await writes(cluster)) - before
  return [
    {
      work: `ready on ${MACHINES} machines in Kubernetes`,
      ours: `${seconds.toFixed(1)} s`,
      peer: `kubectl get: ${peerSeconds.toFixed(1)} s`,
      result: `${(seconds / peerSeconds).toFixed(1)} times`,
      goal: `under ${GOAL.seconds} s`,
      met: seconds < GOAL.seconds,
    },
    {
      work: 'its peak memory',
      ours: `${megabytes.toFixed(0)} MB`,
      peer: '-',
      result: '-',
      goal: `under ${GOAL.megabytes} MB`,
      met: megabytes < GOAL.megabytes,
    },
    {
      work: `its writes in ${IDLE_MS / 1000} s, but for the Lease`,
      ours: String(written),
      peer: '-',
      result: '-',
      goal: 'none',
      met: written === 0,
    },
  ]
}
