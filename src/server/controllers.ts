import type { Machine } from '../api/machine-schema.ts'
import { bootNicsOf } from '../api/machine.ts'
import { siteOf } from '../api/resource.ts'
import type { Report } from '../common/report.ts'
import { startAcceptanceController } from '../controllers/acceptance.ts'
import { Admission } from '../controllers/admission.ts'
import { startClusterController } from '../controllers/clusters/watches.ts'
import { startConsoleRecorder } from '../controllers/consoles.ts'
import type { ControllerContext } from '../controllers/context.ts'
import { configureProcedure } from '../controllers/install/configure.ts'
import { Preparer } from '../controllers/install/preparer.ts'
import { type ReplaceOptions, replaceProcedure } from '../controllers/install/replace.ts'
import { startCopies, startInstallCloser } from '../controllers/install/watches.ts'
import { LoopMetrics } from '../controllers/loop.ts'
import { MachineChanges } from '../controllers/machine-changes.ts'
import { eraseProcedure } from '../controllers/maintenance/erase.ts'
import { rescueProcedure } from '../controllers/maintenance/rescue.ts'
import { NODE_WORKERS, startNodeControllers } from '../controllers/nodes/watches.ts'
import { controlPlaneRebootStages } from '../controllers/operations/control-plane-reboot.ts'
import { powerProcedures } from '../controllers/operations/stages.ts'
import { startOperationController } from '../controllers/operations/watches.ts'
import { startRolloutController } from '../controllers/rollouts/watches.ts'
import { mediaSource } from '../install/media.ts'
import { type BootDeliveries, bootDeliveries } from '../netboot/delivery.ts'
import { follow, type ServerContext } from './context.ts'
import { addressFacing, mediaAddresses, type Urls } from './endpoints.ts'
import { type MachineMetrics, machineMetrics } from './machine-metrics.ts'
import type { Netboot } from './netboot.ts'
import { watchForOverload } from './overload.ts'

/** What outlives a term as leader. */
interface Lasting {
  preparer: Preparer
  admission: Admission
  loopMetrics: LoopMetrics
  machineMetrics: MachineMetrics
}

function controllerContext(
  context: ServerContext,
  { fleet, listeners }: Netboot,
  metrics: LoopMetrics,
): ControllerContext {
  const { store, clusters, settings, report, resources } = context
  const { site, cacheDir } = settings
  const watchMachines: ControllerContext['watchMachines'] = (listener) => {
    const tell: Netboot['listeners'][number] = ({ metadata: { name } }) => {
      const machine = fleet.named(name)
      listener(name, machine && siteOf(machine) === site ? machine : undefined)
    }
    listeners.push(tell)
    fleet.everywhere().forEach(tell)
  }
  const followKind: ControllerContext['follow'] = (kind, onEvent) => follow(context, kind, onEvent)
  return { store, clusters, fleet, site, cacheDir, report, metrics, resources, watchMachines, follow: followKind }
}

function deliveriesOf({ store, settings }: ServerContext, { boot, fleet }: Netboot, urls: Urls): BootDeliveries {
  const httpBootUrl = async (machine: Machine): Promise<string | undefined> => {
    const address = addressFacing(settings, bootNicsOf(machine)[0]?.ipv4)
    return address ? boot.httpBootUrl(machine, address) : undefined
  }
  return bootDeliveries(
    httpBootUrl,
    mediaSource(store, fleet, (machine) => mediaAddresses(settings, urls, machine)),
  )
}

function netbootOptions(
  { store, clusters, settings }: ServerContext,
  { fleet, listeners }: Netboot,
  preparer: Preparer,
  deliveries: BootDeliveries,
): ReplaceOptions {
  const { install, http, https } = settings
  const changes = new MachineChanges()
  listeners.push(({ metadata }) => changes.notify(metadata.name))
  return {
    ...install,
    store,
    clusters,
    changes,
    apiServerUrl: settings.apiServerUrl,
    machines: () => fleet.everywhere(),
    preparer,
    cacheDir: settings.cacheDir,
    obstacle({ foreignInstaller }) {
      const off = http.port === 'off' ? '--http-port' : https.port === 'off' && !foreignInstaller ? '--https-port' : ''
      return off ? `this server cannot install anything while its ${off} is off` : undefined
    },
    deliveries,
  }
}

/** What every server of a site runs, whether it leads or not. */
export function startLasting(context: ServerContext, netboot: Netboot): Lasting {
  const { store, settings, metrics } = context
  const { fleet, images, boot } = netboot
  const { cacheDir, defaultImage } = settings
  const loopMetrics = new LoopMetrics(metrics.registry)
  const preparer = new Preparer({ ...settings.install, store, images, cacheDir, defaultImage })
  const onNetbootImage = (theirs: string, ours: string): void => boot.substitute(theirs, ours)
  startCopies(controllerContext(context, netboot, loopMetrics), { cacheDir, preparer, onNetbootImage })
  const admission = new Admission()
  watchForOverload(context, admission)
  return {
    preparer,
    admission,
    loopMetrics,
    machineMetrics: machineMetrics(metrics.registry, () => fleet.machines(), NODE_WORKERS),
  }
}

/** Everything that acts on machines. Started last, once all that it may send a machine to is being served. */
export async function startControllers(
  context: ServerContext,
  netboot: Netboot,
  lasting: Lasting,
  urls: Urls,
): Promise<void> {
  const { install, operations, clusterRefreshMs, recordsConsoles } = context.settings
  const shared = controllerContext(context, netboot, lasting.loopMetrics)
  startAcceptanceController(shared)
  const deliveries = deliveriesOf(context, netboot, urls)
  const checkInstall = startInstallCloser(shared, deliveries)

  const report: Report = (event) => {
    if (event.type === 'reconcile-failed' || event.type === 'reconcile-abandoned') lasting.machineMetrics.onError()
    context.report(event)
  }
  const nodes = startNodeControllers({ ...install, ...lasting.machineMetrics, ...shared, report, settings: operations })
  startClusterController({ ...shared, report }, clusterRefreshMs, nodes)
  await startRolloutController(shared)
  if (recordsConsoles) startConsoleRecorder(shared)

  const controlPlane = controlPlaneRebootStages({ ...install, ...shared })
  const options = netbootOptions(context, netboot, lasting.preparer, deliveries)
  const procedures = {
    ...powerProcedures(controlPlane),
    HostReplace: replaceProcedure(options),
    HostRescue: rescueProcedure(options, controlPlane),
    HostErase: eraseProcedure(options),
    HostConfigure: configureProcedure(options, controlPlane),
  }
  await startOperationController(
    shared,
    { settings: operations, procedures, admission: lasting.admission },
    checkInstall,
  )
}
