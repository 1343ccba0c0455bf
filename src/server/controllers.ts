import { isOpen } from '../api/install.ts'
import { recordedRefusal } from '../api/machine.ts'
import type { Machine } from '../api/machine-schema.ts'
import { isFinished } from '../api/operation.ts'
import { siteOf } from '../api/resource.ts'
import { acceptanceReconciler } from '../controllers/acceptance.ts'
import { closeIfAbandoned } from '../controllers/install/abandoned.ts'
import type { Preparer } from '../controllers/install/preparer.ts'
import { replaceProcedure } from '../controllers/install/replace.ts'
import { type LoopMetrics, ReconcileLoop } from '../controllers/loop.ts'
import { MachineChanges } from '../controllers/machine-changes.ts'
import { OperationController } from '../controllers/operations/controller.ts'
import { POWER_PROCEDURES, type Procedure } from '../controllers/operations/stages.ts'
import { ANY_ADDRESS, localAddressFor } from '../net/interfaces.ts'
import { follow, type ServerContext } from './context.ts'
import type { MachineMetrics } from './machine-metrics.ts'
import type { Netboot } from './netboot.ts'
import { startNodeControllers } from './nodes.ts'
import { startRolloutController } from './rollouts.ts'

/** What outlives a term as leader. */
export interface Lasting {
  preparer: Preparer
  loopMetrics: LoopMetrics
  machineMetrics: MachineMetrics
}

function hostReplace(
  { store, clusters, settings }: ServerContext,
  { fleet, boot, listeners }: Netboot,
  preparer: Preparer,
): Procedure {
  const { install, bindAddress, http, https } = settings
  const changes = new MachineChanges()
  listeners.push(({ metadata }) => changes.notify(metadata.name))
  return replaceProcedure({
    ...install,
    store,
    clusters,
    changes,
    apiServerUrl: settings.apiServerUrl,
    machines: () => fleet.everywhere(),
    preparer,
    obstacle({ foreignInstaller }) {
      const off = http.port === 'off' ? '--http-port' : https.port === 'off' && !foreignInstaller ? '--https-port' : ''
      return off ? `this server cannot install anything while its ${off} is off` : undefined
    },
    async httpBootUrl(machine) {
      const { ipv4 } = machine.spec.host.netboot.dhcpLeases[0] ?? {}
      const address = bindAddress === ANY_ADDRESS ? ipv4 && localAddressFor(ipv4) : bindAddress
      return address ? boot.httpBootUrl(machine, address) : undefined
    },
  })
}

/** Everything that acts on machines. Started last, once all that it may send a machine to is being served. */
export async function startControllers(context: ServerContext, netboot: Netboot, lasting: Lasting): Promise<void> {
  const { store, settings, report, resources } = context
  const { fleet, listeners } = netboot
  const shared = { store, site: settings.site, report, metrics: lasting.loopMetrics }

  const reconcile = acceptanceReconciler(store, (name) => fleet.refusalOf(name), report)
  const acceptance = resources.add(new ReconcileLoop({ ...shared, name: 'acceptance', workers: 4, reconcile }))
  const checkAcceptance = (machine: Machine): void => {
    const { name } = machine.metadata
    const isOutdated = recordedRefusal(machine) !== fleet.refusalOf(name)?.message
    if (isOutdated && siteOf(machine) === settings.site) acceptance.enqueue(name)
  }
  listeners.push(checkAcceptance)
  fleet.machines().forEach(checkAcceptance)

  const installs = resources.add(
    new ReconcileLoop({ ...shared, name: 'installs', workers: 4, reconcile: (name) => closeIfAbandoned(store, name) }),
  )
  const checkInstall = (machine: Machine | undefined): void => {
    if (machine && siteOf(machine) === settings.site && isOpen(machine.status?.install))
      installs.enqueue(machine.metadata.name)
  }
  listeners.push(checkInstall)
  for (const machine of fleet.machines()) checkInstall(machine)

  startNodeControllers(context, netboot, shared.metrics, lasting.machineMetrics)
  await startRolloutController(context, netboot, shared.metrics)

  const operations = resources.add(
    new OperationController({
      ...shared,
      settings: settings.operations,
      procedures: { ...POWER_PROCEDURES, HostReplace: hostReplace(context, netboot, lasting.preparer) },
      machineNamed: (name) => fleet.named(name),
      refusalOf: (name) => fleet.refusalOf(name)?.message,
    }),
  )
  await follow(context, 'MachineOperation', (event) => {
    operations.onEvent(event)
    if (event.type === 'put' && !isFinished(event.resource)) return
    for (const { machineRef } of event.resource.status?.targets ?? []) checkInstall(fleet.named(machineRef))
  })
}
