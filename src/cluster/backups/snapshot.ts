// Takes a snapshot from the member of a cluster's etcd that is furthest ahead.
import { createWriteStream } from 'node:fs'
import { connect } from 'node:net'
import { Duplex } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import type { Cluster } from '../../api/cluster-schema.ts'
import { controlPlaneOf } from '../../api/cluster.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { issueCertificate } from '../../common/certificates.ts'
import { errorCode, errorMessage, OperatorError } from '../../common/errors.ts'
import { Kube } from '../../kube/client.ts'
import { forwardPort } from '../../kube/port-forward.ts'
import type { Store } from '../../store/store.ts'
import { connectToCluster } from '../access.ts'
import { listEtcdPods } from '../etcd.ts'
import { PROBE_MS } from '../known-clusters.ts'
import { ownAddresses } from '../membership.ts'
import { pairIn, readPki } from '../pki.ts'
import { EtcdMemberClient } from './etcd-client.ts'

const CLIENT_PORT = 2379
const DAY_MS = 86_400_000

interface Way {
  member: string
  open: () => Duplex | Promise<Duplex>
}

function directWays(cluster: Cluster, machines: Machine[]): Way[] {
  return machines.flatMap((machine) => {
    const [address] = ownAddresses(machine)
    if (!address || controlPlaneOf(machine) !== cluster.metadata.name) return []
    return { member: machine.metadata.name, open: () => connect(CLIENT_PORT, address) }
  })
}

/** For an etcd whose port is closed to this host, or whose nodes are not our machines. */
async function waysThroughApi(kube: Kube): Promise<Way[]> {
  return (await listEtcdPods(kube)).map(({ metadata: { name = '', namespace = '' } = {}, spec }) => ({
    member: spec?.nodeName ?? name,
    open: () => forwardPort(kube, { namespace, pod: name }, CLIENT_PORT),
  }))
}

/** Writes it to a new file. Fails with `no-snapshot`. */
export async function takeSnapshot(
  store: Store,
  cluster: Cluster,
  path: string,
  signal: AbortSignal,
): Promise<{ member: string; revision: number }> {
  const { files } = await readPki(store, cluster)
  const ca = pairIn(files, 'etcd/ca')
  const validity = { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + DAY_MS) }
  const identity = await issueCertificate(ca, { commonName: 'metalman', usages: ['client'], ...validity })
  const [faults, clients] = [[] as string[], [] as EtcdMemberClient[]]
  const failed =
    (where: string) =>
    (error: unknown): [] => {
      faults.push(`${where}: ${errorMessage(error)}`)
      return []
    }
  async function ask({ member, open }: Way): Promise<{ member: string; revision: number; client: EtcdMemberClient }[]> {
    const client = await EtcdMemberClient.open(await open(), ca.certificate, identity)
    clients.push(client)
    return [{ member, client, revision: await client.revision(signal) }]
  }
  const askAll = async (ways: Way[]): ReturnType<typeof ask> =>
    (await Promise.all(ways.map((way) => ask(way).catch(failed(way.member))))).flat()
  try {
    let answers = await askAll(directWays(cluster, await store.list('Machine')))
    if (answers.length === 0) {
      const kube = new Kube((await connectToCluster(store, cluster)).config, PROBE_MS)
      answers = await askAll(await waysThroughApi(kube).catch(failed('the API')))
    }
    for (const { member, revision, client } of answers.sort((one, other) => other.revision - one.revision)) {
      try {
        await pipeline(client.snapshot(signal), createWriteStream(path, { mode: 0o600 }))
        return { member, revision }
      } catch (error) {
        if (errorCode(error) === 'ENOSPC') throw error
        failed(member)(error)
      }
    }
    signal.throwIfAborted()
    const causes = faults.join('; ') || 'it has no etcd pods'
    throw new OperatorError(
      'no-snapshot',
      `no etcd member of cluster "${cluster.metadata.name}" gave a snapshot: ${causes}`,
      {
        hint: `check that a control plane is up, and that this host reaches its port ${CLIENT_PORT} or the API`,
      },
    )
  } finally {
    for (const client of clients) client[Symbol.dispose]()
  }
}
