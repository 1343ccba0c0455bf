import { ACCOUNT_SERVICE, accountEndpoints } from './accounts.ts'
import { BIOS, biosEndpoints, SECURE_BOOT } from './bios.ts'
import { bootEndpoints, bootFields, patchSystem } from './boot.ts'
import { inventoryEndpoints, inventoryFields } from './inventory.ts'
import { mediaEndpoints } from './media.ts'
import { type Body, collection, document, type Endpoint, type Endpoints, link, ROOT, SYSTEM } from './messages.ts'
import { powerEndpoints, powerFields } from './power.ts'
import { sessionEndpoints, sessionsPath } from './sessions.ts'
import type { EmulatorState } from './state.ts'
import { volumeEndpoints } from './volumes.ts'

const SYSTEMS = `${ROOT}/Systems`

function serviceRoot(state: EmulatorState): Body {
  const sessions = { SessionService: link(`${ROOT}/SessionService`), Links: { Sessions: link(sessionsPath(state)) } }
  return {
    '@odata.id': `${ROOT}/`,
    Id: 'RootService',
    RedfishVersion: '1.11.0',
    Systems: link(SYSTEMS),
    Managers: link(`${ROOT}/Managers`),
    AccountService: link(ACCOUNT_SERVICE),
    UpdateService: link(`${ROOT}/UpdateService`),
    // As a Dell tells it, before any login.
    Oem: { Emulator: { ServiceTag: state.description.serial } },
    ...(!state.behaviours.has('no-sessions') && sessions),
  }
}

function systemEndpoints(state: EmulatorState): Endpoints {
  const type = 'ComputerSystem.v1_13_0'
  const fields = (): Body => ({
    ...inventoryFields(state),
    ...powerFields(state),
    ...bootFields(state),
    Bios: link(BIOS),
    SecureBoot: link(SECURE_BOOT),
  })
  const baseboard = document(type, () => ({ PowerState: 'On', Bios: link(BIOS) }))
  const neighbour = document(type, () => ({ ...fields(), SerialNumber: 'NEIGHBOUR' }))
  const systems: Endpoints = {
    ...(state.behaviours.has('baseboard-first') && { [`${SYSTEMS}/HGX_Baseboard_0`]: baseboard }),
    [SYSTEM]: { ...document(type, fields), PATCH: (request) => patchSystem(state, request) },
    ...(state.behaviours.has('two-hosts') && { [`${SYSTEMS}/2`]: neighbour }),
  }
  return {
    '/redfish': { GET: () => ({ status: 200, body: { v1: `${ROOT}/` } }) },
    [ROOT]: document('ServiceRoot.v1_9_0', () => serviceRoot(state)),
    [SYSTEMS]: collection('ComputerSystem', () => Object.keys(systems)),
    ...systems,
  }
}

const PARTS = [
  systemEndpoints,
  sessionEndpoints,
  powerEndpoints,
  bootEndpoints,
  biosEndpoints,
  inventoryEndpoints,
  mediaEndpoints,
  accountEndpoints,
  volumeEndpoints,
]

/** Built afresh for each request, so that behaviours can be switched while the emulator runs. */
export function findEndpoint(state: EmulatorState, path: string): Endpoint | undefined {
  for (const part of PARTS) {
    const endpoints = part(state)
    if (Object.hasOwn(endpoints, path)) return endpoints[path]
  }
  return undefined
}
