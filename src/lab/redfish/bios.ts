import type { Behaviour } from './behaviours.ts'
import {
  type Body,
  document,
  DONE,
  type Endpoints,
  link,
  Refusal,
  ROOT,
  type Reply,
  type Request,
  SYSTEM,
} from './messages.ts'
import type { EmulatorState } from './state.ts'

export const BIOS: string = `${SYSTEM}/Bios`
export const SECURE_BOOT: string = `${SYSTEM}/SecureBoot`
const PENDING = `${BIOS}/Settings`
const JOBS = `${ROOT}/Managers/1/Jobs`
const JOB = `${JOBS}/1`
const SCHEDULED = { Id: '1', TaskState: 'Pending', Messages: [{ Message: 'Task successfully scheduled.' }] }

const HTTP_DEVICE = {
  HttpDev1EnDis: 'Disabled',
  HttpDev1Interface: 'NIC1',
  HttpDev1Protocol: 'IPv4',
  HttpDev1DhcpEnDis: 'Enabled',
  HttpDev1DnsDhcpEnDis: 'Enabled',
  HttpDev1Ip: '',
  HttpDev1Mask: '',
  HttpDev1Gateway: '',
  HttpDev1Dns1: '',
  HttpDev1Uri: null,
  HttpDev1TlsMode: 'OneWay',
}

export function initialBios(behaviours: Set<Behaviour>): Body {
  const addresses = { Dhcpv4: 'Enabled', Ipv4Address: '', Ipv4SubnetMask: '', Ipv4Gateway: '', Ipv4PrimaryDNS: '' }
  return {
    QuietBoot: false,
    ...(behaviours.has('bios-url-boot-file') && { UrlBootFile: '', ...addresses }),
    ...(behaviours.has('bios-http-dev') && HTTP_DEVICE),
  }
}

function refuseWhileScheduled(state: EmulatorState): void {
  if (state.biosScheduled) throw new Refusal(400, 'SYS011', 'Pending configuration values are already committed.')
}

function patchPending(state: EmulatorState, { body }: Request): Reply {
  if (state.behaviours.has('bios-read-only')) throw new Refusal(400, 'SYS410', 'The attribute is read-only.')
  refuseWhileScheduled(state)
  const wanted = { ...(body?.Attributes as Body | undefined) }
  const unknown = Object.keys(wanted).find((name) => !(name in state.bios))
  if (unknown) throw new Refusal(400, 'PropertyUnknown', `The attribute ${unknown} is not valid.`)
  const future = { ...state.bios, ...state.pendingBios, ...wanted }
  if (String(wanted.HttpDev1Uri).startsWith('http:') && future.HttpDev1TlsMode !== 'None') {
    throw new Refusal(400, 'UEFI0417', 'An HTTP URI needs the TLS mode to be None.')
  }
  Object.assign(state.pendingBios, wanted)
  state.biosScheduled = takesApplyTime(state) && body?.['@Redfish.SettingsApplyTime'] !== undefined
  const isTask = state.biosScheduled && state.behaviours.has('bios-job-as-task')
  return isTask ? { status: 202, headers: { Location: JOB } } : DONE
}

function takesApplyTime({ behaviours }: EmulatorState): boolean {
  return behaviours.has('bios-http-dev') && !behaviours.has('bios-job-queue')
}

function createJob(state: EmulatorState, { body }: Request): Reply {
  refuseWhileScheduled(state)
  if (body?.TargetSettingsURI !== PENDING) throw new Refusal(400, 'PropertyMissing', 'TargetSettingsURI is required.')
  state.biosScheduled = true
  return { status: 200, headers: { Location: JOB } }
}

/** The manager's link to its job queue. */
export function jobQueueFields({ behaviours }: EmulatorState): Body {
  return behaviours.has('bios-job-queue') ? { Links: { Oem: { Emulator: { Jobs: link(JOBS) } } } } : {}
}

function setSecureBoot(state: EmulatorState, { body }: Request): Reply {
  refuseWhileScheduled(state)
  state.secureBoot.SecureBootEnable = body?.SecureBootEnable === true
  return DONE
}

export function applyBios(state: EmulatorState): void {
  for (const job of state.atNextBoot.splice(0)) job()
  state.secureBoot.SecureBootCurrentBoot = state.secureBoot.SecureBootEnable ? 'Enabled' : 'Disabled'
  if (state.behaviours.has('bios-http-dev') && !state.biosScheduled) return
  Object.assign(state.bios, state.pendingBios)
  state.pendingBios = {}
  state.biosScheduled = false
}

export function biosEndpoints(state: EmulatorState): Endpoints {
  const times = takesApplyTime(state) && { SupportedApplyTimes: ['OnReset'] }
  const settings = { SettingsObject: link(PENDING), ...times }
  return {
    [BIOS]: document('Bios.v1_1_0', () => ({ Attributes: state.bios, '@Redfish.Settings': settings })),
    [SECURE_BOOT]: {
      ...document('SecureBoot.v1_1_0', () => state.secureBoot),
      PATCH: (request) => setSecureBoot(state, request),
    },
    [JOBS]: { POST: (request) => createJob(state, request) },
    // The job runs at the next boot, so a client that waits for it waits in vain.
    [JOB]: {
      GET: () =>
        state.biosScheduled ? { status: 202, body: SCHEDULED } : { status: 200, body: { TaskState: 'Completed' } },
    },
    [PENDING]: {
      ...document('Bios.v1_1_0', () => ({ Attributes: state.pendingBios })),
      PATCH: (request) => patchPending(state, request),
    },
  }
}
