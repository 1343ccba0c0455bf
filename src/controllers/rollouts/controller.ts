// Upgrades and renews what Machines and pools ask for. One cluster's requests go one after the other.
import { hasApi, isKubernetesVersion, siteInCharge } from '../../api/cluster.ts'
import type { Cluster } from '../../api/cluster-schema.ts'
import { isOpen } from '../../api/install.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { isInPool } from '../../api/pool.ts'
import type { MachinePool } from '../../api/pool-schema.ts'
import { K8SD_UPGRADE, UPGRADE } from '../../api/requests.ts'
import type { KubeNode } from '../../kube/objects.ts'
import { renewCertificates } from '../../rollouts/certs/renew.ts'
import { managedDefaults } from '../../rollouts/defaults.ts'
import { machinesOf } from '../../rollouts/upgrade/managed.ts'
import { upgradeCluster } from '../../rollouts/upgrade/upgrade.ts'
import { compareVersions, parseTarget, releaseIn } from '../../rollouts/upgrade/versions.ts'
import type { ControllerContext } from '../context.ts'
import type { Reconcile } from '../loop.ts'
import { ExpiryWatch } from './expiry.ts'
import {
  type Answering,
  carryOut,
  type Control,
  isSpent,
  markCancelled,
  type Request,
  type Subject,
} from './requests.ts'
import { K8SD_UPGRADES, type Topic, TOPICS, UPGRADES } from './topics.ts'

const WAITING_MS = 30_000
const RESTING_MS = 600_000

/** Machines that ask for the same thing share a rollout, so that its order and its stop hold for them all. */
function machineRequests(topic: Topic, cluster: Cluster, machines: Map<string, Machine>): Request[] {
  const byValue = new Map<string, Request>()
  for (const [node, machine] of machines) {
    const value = machine.metadata.annotations?.[topic.keys.to]
    if (value === undefined || isSpent(machine, topic, value)) continue
    // A worker's renewal is refused, and must not pass for done beside a control plane's.
    const key = topic.reason === 'CertificatesRefresh' ? `${value} ${machine.status?.node?.role}` : value
    const goal = topic.goalOf?.(value, cluster) ?? value
    const request: Request = byValue.get(key) ?? { topic, value, goal, subjects: [], machines: new Map() }
    request.subjects.push(machine)
    request.machines.set(node, machine)
    byValue.set(key, request)
  }
  return [...byValue.values()]
}

/** A pool's last release stays its goal, but only for members that are behind it. */
function poolRequests(pool: MachinePool, cluster: Cluster, all: Map<string, Machine>): Request[] {
  const { annotations = {} } = pool.metadata
  const topic = annotations[K8SD_UPGRADE.to] === undefined ? UPGRADES : K8SD_UPGRADES
  const { [topic.keys.to]: to, [UPGRADE.release]: release = '' } = annotations
  const isBehind = ({ status }: Machine): boolean =>
    isKubernetesVersion(release) &&
    compareVersions(releaseIn(status?.node?.kubeletVersion) ?? 'v9', parseTarget(release)) < 0
  const isUnderWay = ({ metadata }: Machine): boolean => metadata.annotations?.[topic.keys.status] === 'in-progress'
  const machines = new Map(
    [...all].filter(([, one]) => isInPool(pool, one) && (to !== undefined || isBehind(one) || isUnderWay(one))),
  )
  const value = to ?? release
  const isAsked = to !== undefined || (release !== '' && machines.size > 0)
  const goal = topic.goalOf?.(value, cluster) ?? value
  return isAsked && !isSpent(pool, topic, value) ? [{ topic, value, goal, subjects: [pool], machines }] : []
}

async function perform(
  { store, kube, signal }: Answering,
  cluster: Cluster,
  request: Request,
  control: Control,
  cacheDir: string,
): Promise<void> {
  const {
    topic,
    goal,
    subjects: [subject],
  } = request
  const options = { ...managedDefaults(store, cluster), signal, onProgress: control.onProgress }
  const isChosen = ({ metadata }: KubeNode): boolean => control.isChosen(metadata?.name ?? '')
  if (topic.reason === 'CertificatesRefresh') {
    await renewCertificates(kube, { lifetime: goal, isChosen }, options)
    return
  }
  const maxUnavailable = subject?.kind === 'MachinePool' ? subject.spec.maxUnavailable : undefined
  const upgrade = { version: goal, isChosen, maxUnavailable, refusesDowngrade: true, managed: { store, cluster } }
  await upgradeCluster(kube, upgrade, { ...options, cacheDir })
}

/** `current` answers from memory. */
export function rolloutReconciler(
  { store, clusters, report, site, cacheDir }: ControllerContext,
  current: (subject: Subject) => Subject | undefined,
): Reconcile {
  const expiry = new ExpiryWatch()
  return async (name, signal) => {
    const cluster = await store.get('Cluster', name)
    if (!cluster || !hasApi(cluster)) return
    const members = [...machinesOf(name, await store.list('Machine'))]
    if (
      members.length === 0 ||
      siteInCharge(
        name,
        members.map(([, machine]) => machine),
      ) !== site
    )
      return
    const machines = new Map(
      members.filter(
        ([, { metadata, status }]) => status?.node?.uid && !metadata.deletionTimestamp && !isOpen(status.install),
      ),
    )
    const pools = (await store.list('MachinePool')).filter(
      ({ spec, metadata }) => spec.clusterRef.name === name && !metadata.invalid,
    )
    const answering = { store, kube: await clusters.connect(name), report, signal }
    const requests = [
      ...TOPICS.flatMap((topic) => machineRequests(topic, cluster, machines)),
      ...pools.flatMap((pool) => poolRequests(pool, cluster, machines)),
    ]

    for (const topic of TOPICS) {
      const covered = new Set(
        requests.filter((one) => one.topic === topic).flatMap((one) => [...one.subjects, ...one.machines.values()]),
      )
      for (const subject of [...machines.values(), ...pools]) {
        const isStale = subject.metadata.annotations?.[topic.keys.status] === 'in-progress' && !covered.has(subject)
        if (isStale) await markCancelled(answering, subject, topic)
      }
    }
    for (const request of requests) {
      const isWaiting = await carryOut(answering, request, current, (control) =>
        perform(answering, cluster, request, control, cacheDir),
      )
      // The others are read afresh, since this one may have taken hours.
      if (!isWaiting) return { requeueAfterMs: 1000 }
    }
    await expiry.tend(answering, cluster, machines)
    return { requeueAfterMs: requests.length > 0 ? WAITING_MS : RESTING_MS }
  }
}
