// The one place where `serve-pxe` is put together.
import { describeError } from '../common/errors.ts'
import type { Report } from '../common/report.ts'
import { ImageKeeper } from '../images/keeper.ts'
import { BootService } from '../netboot/boot-service.ts'
import { startDhcpServer } from '../netboot/dhcp/server.ts'
import { Fleet } from '../netboot/fleet.ts'
import { bootFileHandler } from '../netboot/http/boot-files.ts'
import { startHttpServer } from '../netboot/http/server.ts'
import { neighbourMac } from '../netboot/interfaces.ts'
import { startTftpServer } from '../netboot/tftp/server.ts'
import { getReferenced } from '../store/secrets.ts'
import type { Store } from '../store/store.ts'
import { ownAddress } from './own-address.ts'
import { healthHandler } from './health.ts'
import { Metrics } from './metrics.ts'
import { OpenResources } from './resources.ts'
import type { ServerSettings, ServerSummary } from './settings.ts'
import { WantedImages } from './wanted-images.ts'

export interface RunningServer extends AsyncDisposable {
  summary: ServerSummary
}

/** Resolves once every listener is bound and the machines are loaded. On failure nothing is left open. */
export async function startServer(store: Store, settings: ServerSettings, log: Report): Promise<RunningServer> {
  const resources = new OpenResources()
  try {
    const summary = await assemble(store, settings, log, resources)
    return { summary, [Symbol.asyncDispose]: () => resources[Symbol.asyncDispose]() }
  } catch (error) {
    await resources[Symbol.asyncDispose]()
    throw error
  }
}

async function assemble(
  store: Store,
  settings: ServerSettings,
  log: Report,
  resources: OpenResources,
): Promise<ServerSummary> {
  const { site, bindAddress, advertiseAddress, defaultImage, dhcp, tftp, http, health } = settings
  const services: ServerSummary['services'] = {}
  const readinessChecks: (() => string | undefined)[] = []
  const metrics = new Metrics()
  const report: Report = (event) => {
    metrics.count(event)
    log(event)
  }
  const serveUrl = (address: string): string =>
    settings.serveUrl ?? `http://${advertiseAddress ?? address}:${services.http?.port ?? http.port}`

  const fleet = new Fleet({
    site,
    assignsAddresses: dhcp.mode === 'authoritative' && dhcp.port !== 'off',
    neighbourMac,
  })
  const images = resources.add(
    new ImageKeeper({ cacheDir: settings.cacheDir, report, readSecret: (ref) => getReferenced(store, 'Secret', ref) }),
  )
  const boot = new BootService({ fleet, images, defaultImage, serveUrl })
  const wantedImages = resources.add(new WantedImages({ fleet, boot, images, defaultImage }))
  readinessChecks.push(() => wantedImages.problem())
  metrics.gauge('metalman_machines', "This site's machines", () => fleet.machines().length)

  let storeProblem: string | undefined
  readinessChecks.push(() => storeProblem)
  resources.add(
    await store.watch('Machine', {
      onEvent: ({ type, resource }) => {
        if (type === 'put') fleet.put(resource)
        else fleet.remove(resource.metadata.name)
        wantedImages.refreshSoon()
      },
      onHealth: (error) => {
        storeProblem = error === undefined ? undefined : `cannot follow the store: ${describeError(error)}`
        if (storeProblem) report({ service: 'store', type: 'lost', level: 'error', message: storeProblem })
        else report({ service: 'store', type: 'regained', level: 'info', message: 'following the store again' })
      },
    }),
  )
  const own = ownAddress(settings, fleet.machines())
  await wantedImages.load()

  // Files before DHCP, so that nothing is offered that cannot be fetched yet.
  if (http.port !== 'off') {
    const handle = bootFileHandler(boot.resolveFile, report)
    const server = resources.add(await startHttpServer({ ...http, port: http.port, bindAddress, handle, report }))
    services.http = { address: bindAddress, port: server.port }
  }
  if (tftp.port !== 'off') {
    const options = { ...tftp, port: tftp.port, bindAddress, resolve: boot.resolveFile, report }
    services.tftp = { address: bindAddress, port: resources.add(await startTftpServer(options)).port }
  }
  if (dhcp.port !== 'off') {
    const { interfaceName } = own
    const options = { mode: dhcp.mode, port: dhcp.port, interfaceName, bindAddress, advertiseAddress, report }
    const server = resources.add(await startDhcpServer({ ...options, directory: boot }))
    const reach = interfaceName ? `on ${interfaceName}` : 'relays only (--dhcp-interface serves a link)'
    services.dhcp = { address: bindAddress, port: server.port, detail: `${dhcp.mode}, ${reach}` }
    readinessChecks.push(() => server.problem())
  }
  if (health.port !== 'off') {
    const handle = healthHandler(() => readinessChecks.flatMap((check) => check() ?? []), metrics.registry)
    const options = {
      service: 'health',
      port: health.port,
      bindAddress,
      trustedProxies: [],
      handle,
      report,
    }
    services.health = { address: bindAddress, port: resources.add(await startHttpServer(options)).port }
  }

  const shownUrl = own.address === undefined ? settings.serveUrl : serveUrl(own.address)
  return { site, machines: fleet.machines().length, serveUrl: shownUrl, services }
}
