import type { Route } from '../../net/http/routes.ts'
import { attest } from './attest.ts'
import { installHandler, type InstallRoute, type InstallRoutesOptions } from './context.ts'
import { firstBoot } from './first-boot.ts'
import { agentLog, cloudInitLog, diskImage, pxeDisable, userData } from './foreign.ts'
import { config, files, hold, installerLog, layout, liveConfig, plan, progress, ticket } from './installer.ts'
import { binary, joinReport, turn } from './join.ts'
import { maintenanceRoutes } from './maintenance.ts'

type Table = [path: Route[0], route: InstallRoute][]

const PLAIN: Table = [
  ['install/ticket', ticket],
  ['attest', attest],
  ['install/live.ign', liveConfig],
  [/^install\/files\//, files],
  ['install/first-boot', firstBoot],
  ['disk.img.gz', diskImage],
  ['pxe/disable', pxeDisable],
  ['cloud-init/user-data', userData],
  ['cloudinit/log', cloudInitLog],
  ['unbounded-agent/install-log', agentLog],
]

const SECURE: Table = [
  ['install/plan', plan],
  ['install/layout', layout],
  [/^install\/config\//, config],
  ['install/report', progress],
  ['install/log', installerLog],
  ['install/hold', hold],
  [/^install\/binaries\//, binary],
  ['install/join', turn],
  ['install/join-report', joinReport],
]

export function installRoutes(options: InstallRoutesOptions): { http: Route[]; https: Route[] } {
  const bind = (table: Table): Route[] => table.map(([path, route]) => [path, installHandler(options, route)])
  const { http, https } = maintenanceRoutes(options)
  return { http: [...bind(PLAIN), ...http], https: [...bind(SECURE), ...https] }
}
