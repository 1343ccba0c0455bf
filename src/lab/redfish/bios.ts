import type { Behaviour } from './behaviours.ts'
import {
  type Body,
  document,
  DONE,
  type Endpoints,
  link,
  Refusal,
  type Reply,
  type Request,
  SYSTEM,
} from './messages.ts'
import type { EmulatorState } from './state.ts'

export const BIOS: string = `${SYSTEM}/Bios`
const PENDING = `${BIOS}/Settings`

export function initialBios(behaviours: Set<Behaviour>): Body {
  const addresses = { Dhcpv4: 'Enabled', Ipv4Address: '', Ipv4SubnetMask: '', Ipv4Gateway: '', Ipv4PrimaryDNS: '' }
  return {
    QuietBoot: false,
    ...(behaviours.has('bios-url-boot-file') && { UrlBootFile: '', ...addresses }),
    ...(behaviours.has('bios-http-dev') && { HttpDev1EnDis: 'Disabled', HttpDev1Uri: null, HttpDev1TlsMode: 'OneWay' }),
  }
}

function patchPending(state: EmulatorState, { body }: Request): Reply {
  const wanted = { ...(body?.Attributes as Body | undefined) }
  const unknown = Object.keys(wanted).find((name) => !(name in state.bios))
  if (unknown) throw new Refusal(400, 'PropertyUnknown', `The attribute ${unknown} is not valid.`)
  const future = { ...state.bios, ...state.pendingBios, ...wanted }
  if (String(wanted.HttpDev1Uri).startsWith('http:') && future.HttpDev1TlsMode !== 'None') {
    throw new Refusal(400, 'UEFI0417', 'An HTTP URI needs the TLS mode to be None.')
  }
  Object.assign(state.pendingBios, wanted)
  state.biosScheduled ||= body?.['@Redfish.SettingsApplyTime'] !== undefined
  return DONE
}

export function applyBios(state: EmulatorState): void {
  if (state.behaviours.has('bios-http-dev') && !state.biosScheduled) return
  Object.assign(state.bios, state.pendingBios)
  state.pendingBios = {}
  state.biosScheduled = false
}

export function biosEndpoints(state: EmulatorState): Endpoints {
  const times = state.behaviours.has('bios-http-dev') && { SupportedApplyTimes: ['OnReset'] }
  const settings = { SettingsObject: link(PENDING), ...times }
  return {
    [BIOS]: document('Bios.v1_1_0', () => ({ Attributes: state.bios, '@Redfish.Settings': settings })),
    [PENDING]: {
      ...document('Bios.v1_1_0', () => ({ Attributes: state.pendingBios })),
      PATCH: (request) => patchPending(state, request),
    },
  }
}
