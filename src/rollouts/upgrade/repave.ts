// Upgrades by installing managed machines anew, one budget's worth at a time. serve-pxe does the installs.
import { clusterNameOf, versionFor } from '../../api/cluster.ts'
import type { Cluster } from '../../api/cluster-schema.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { diskImageOf } from '../../api/machine.ts'
import { isFinished } from '../../api/operation.ts'
import { siteOf } from '../../api/resource.ts'
import { requireCluster } from '../../cluster/access.ts'
import { seatOf, whyIndispensable } from '../../cluster/quorum.ts'
import { describeError, InputError, OperatorError } from '../../common/errors.ts'
import { showSystemReference } from '../../images/systems/reference.ts'
import { updateMachines } from '../../inventory/edit.ts'
import type { Kube } from '../../kube/client.ts'
import { createOperation, planOperation } from '../../operations/create.ts'
import { refuseSecondInstall } from '../../operations/install.ts'
import { describeTarget } from '../../operations/progress.ts'
import { serverWarnings } from '../../operations/warnings.ts'
import { modify } from '../../store/modify.ts'
import type { Store } from '../../store/store.ts'
import { isNodeFailure, type Job, type StepContext } from '../engine.ts'
import { factsOf, listMembers } from '../facts.ts'
import { pollUntilDone } from '../step-wait.ts'
import type { Facts } from '../../cluster/rollout-progress.ts'
import { type Goal, policyOf, readThroughOutage, rehearse, type RolloutOptions, underLock } from '../session.ts'
import { upgradeInPlace, type UpgradeOptions, type UpgradeResult } from './in-place.ts'
import { followVersions, machinesOf } from './managed.ts'
import { chosenOf, examine, resolveMaxUnavailable, type UpgradePlan, type UpgradeRequest } from './plan.ts'
import { checkSkew, kubeletVersion } from './versions.ts'

/** An install has time limits of its own. */
const INSTALL_LIMIT_MS = 7 * 24 * 3_600_000

export interface RepaveRequest extends UpgradeRequest {
  cluster: Cluster
  image: string
}

interface RepavePlan extends UpgradePlan {
  /** As it is stored. */
  image: string
  /** The nodes to install anew, unless they are current. */
  chosen: string[]
}

/** kubeadm joins no node that is newer than the cluster, so the control planes are upgraded where they stand first. */
function controlPlanesOnly({ version }: UpgradeRequest): UpgradeRequest {
  return { version, isChosen: (_node, isControlPlane) => isControlPlane }
}

function goalOf({ version, image }: Pick<RepavePlan, 'version' | 'image'>): Goal {
  return { kind: 'repave', goal: `to ${version} with ${showSystemReference(image)}` }
}

async function observe(
  store: Store,
  kube: Kube,
  cluster: string,
  plan: Pick<RepavePlan, 'version' | 'image' | 'chosen'>,
): Promise<Facts> {
  const machines = machinesOf(cluster, await store.list('Machine'))
  const nodes = (await listMembers(kube)).map((member) => {
    const { image, stage } = machines.get(member.name)?.status?.install ?? {}
    const isCurrent =
      image === showSystemReference(plan.image) && stage === 'Done' && kubeletVersion(member) === plan.version
    // A BMC reaches a machine whose kubelet is dead.
    return factsOf(member, { isChosen: plan.chosen.includes(member.name), isCurrent, isReachable: true })
  })
  // The Node of a machine whose install has failed may be gone.
  const gone = plan.chosen.filter((name) => !nodes.some((node) => node.name === name))
  const absent = gone.map((name) => {
    const isControlPlane = machines.get(name)?.status?.node?.role === 'control-plane'
    return { name, isControlPlane, isChosen: true, isCurrent: false, isReady: false, isReachable: true, age: 0 }
  })
  return { nodes: [...nodes, ...absent] }
}

async function whyNotRepaved(kube: Kube, cluster: Cluster, machine: Machine | undefined): Promise<string | undefined> {
  if (!machine || clusterNameOf(machine) !== cluster.metadata.name) return 'it is no machine of this cluster'
  if (machine.status?.node?.role !== 'control-plane' || machine.status.phase !== 'Ready') return undefined
  return whyIndispensable(kube, cluster, [seatOf(machine)])
}

export async function planRepave(
  store: Store,
  kube: Kube,
  request: RepaveRequest,
  options: RolloutOptions,
): Promise<RepavePlan> {
  const { cluster } = request
  const { plan: inPlace } = await examine(kube, controlPlanesOnly(request), options)
  const { version, warnings } = inPlace
  const members = await listMembers(kube)
  const wanted = chosenOf(members, request)
  checkSkew(version, members, [...wanted, ...members.filter(({ isControlPlane }) => isControlPlane)])
  const machines = machinesOf(cluster.metadata.name, await store.list('Machine'))
  // A machine in mid-install has no Node, whose labels would tell whether it is chosen.
  const between = [...machines]
    .filter(
      ([name, { status }]) =>
        status?.install?.operation.startsWith('upgrade-') && !members.some((one) => one.name === name),
    )
    .map(([name]) => name)
  const chosen: string[] = []
  for (const name of [...wanted.map((member) => member.name), ...between]) {
    const reason = await whyNotRepaved(kube, cluster, machines.get(name))
    if (reason) warnings.push(`${name} is not repaved: ${reason}`)
    else chosen.push(name)
  }
  if (chosen.length === 0)
    throw new InputError('no-such-machine', `there is no machine to repave; ${warnings.join('; ')}`)

  const names = chosen.map((name) => machines.get(name)?.metadata.name ?? '')
  const editing = { baseDir: process.cwd(), dryRun: true }
  const [edited] = await updateMachines(store, { names }, { image: request.image }, editing)
  const target = { version, chosen, image: (edited && diskImageOf(edited.resource)) ?? request.image }
  const facts = await observe(store, kube, cluster.metadata.name, target)
  const workers = facts.nodes.filter(({ isChosen, isControlPlane }) => isChosen && !isControlPlane)
  const maxUnavailable = resolveMaxUnavailable(workers.length, request.maxUnavailable)
  const repaves = (await rehearse(kube, goalOf(target), facts, policyOf(options, maxUnavailable))).map((node) => {
    const { role = 'worker', kubeletVersion: from = '' } = machines.get(node)?.status?.node ?? {}
    return { node, role, from, to: version, actions: ['drain', 'repave'] }
  })
  return { ...target, maxUnavailable, steps: [...inPlace.steps, ...repaves], warnings }
}

async function requestInstall(store: Store, machine: Machine, plan: RepavePlan, name: string): Promise<void> {
  const target = { names: [machine.metadata.name] }
  const cluster = await requireCluster(store, clusterNameOf(machine) ?? '')
  await refuseSecondInstall(store, [machine])
  await updateMachines(store, target, { image: plan.image }, { baseDir: process.cwd() })
  await modify(store, { kind: 'Machine', key: machine.metadata.name, part: 'spec' }, (current) => {
    const { kubernetes } = current.spec
    if (kubernetes && versionFor(current, cluster) !== plan.version) kubernetes.version = plan.version
  })
  await createOperation(store, (await planOperation(store, { kind: 'HostReplace', target, name })).operation)
}

function repaveJob(store: Store, kube: Kube, cluster: string, plan: RepavePlan, before: Map<string, Machine>): Job {
  async function repave(context: StepContext): Promise<void> {
    const { node, ticket } = context
    const name = `upgrade-${node.slice(0, 30).replace(/[.-]+$/, '')}-${ticket}`
    if (!(await store.get('MachineOperation', name))) {
      const { name: key = '', uid } = before.get(node)?.metadata ?? {}
      const machine = await store.get('Machine', key)
      if (!machine || machine.metadata.uid !== uid) throw new OperatorError('replaced', 'its machine was deleted')
      await requestInstall(store, machine, plan, name)
    }
    await pollUntilDone(context, INSTALL_LIMIT_MS, async () => {
      const operation = await store.get('MachineOperation', name)
      const [target] = operation?.status?.targets ?? []
      if (!operation || !target) throw new OperatorError('cancelled', `operation "${name}" was deleted`)
      if (!isFinished(operation)) return describeTarget(target)
      if (target.phase !== 'Complete') throw new OperatorError('operation-failed', describeTarget(target))
      return undefined
    })
  }
  // A disk is never wiped a second time without the operator's word.
  const run = (context: StepContext): Promise<void> =>
    repave(context).catch((error: unknown) => {
      if (!isNodeFailure(error)) throw error
      throw new OperatorError(error.code, describeError(error), { retry: 'futile' })
    })
  return { observe: () => observe(store, kube, cluster, plan), steps: { repave: run } }
}

export async function repaveCluster(
  store: Store,
  kube: Kube,
  request: RepaveRequest,
  options: UpgradeOptions,
): Promise<UpgradeResult> {
  const { cluster } = request
  const { image, chosen, ...plan } = await readThroughOutage(options, () => planRepave(store, kube, request, options))
  const machines = machinesOf(cluster.metadata.name, await store.list('Machine'))
  const sites = chosen.flatMap((name) => machines.get(name) ?? []).map(siteOf)
  const [unserved] = await serverWarnings(store, sites)
  if (unserved) throw new OperatorError('no-server', unserved)
  await options.onPlan?.(plan)
  const { nodes } = await upgradeInPlace(kube, controlPlanesOnly(request), { ...options, onPlan: undefined })
  await readThroughOutage(options, () => followVersions(store, kube, cluster))
  const whole = { ...plan, image, chosen }
  const job = repaveJob(store, kube, cluster.metadata.name, whole, machines)
  const policy = policyOf(options, plan.maxUnavailable)
  return { ...plan, nodes: [...nodes, ...(await underLock(kube, goalOf(whole), { ...options, policy }, () => job))] }
}
