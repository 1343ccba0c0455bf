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
import { type BootSettings, type EmulatorState, isChanging, strikesOnce } from './state.ts'

const SETTINGS = `${SYSTEM}/Settings`

function allowedValues({ behaviours }: EmulatorState): Record<string, string[]> {
  const enabled = ['Once']
  if (!behaviours.has('once-only')) enabled.push('Continuous')
  if (!behaviours.has('cannot-disable')) enabled.push('Disabled')
  return {
    BootSourceOverrideTarget: ['None', 'Pxe', 'Hdd', ...(behaviours.has('no-http-target') ? [] : ['UefiHttp']), 'Cd'],
    BootSourceOverrideEnabled: enabled,
    BootSourceOverrideMode: ['UEFI', 'Legacy'],
  }
}

function shown(state: EmulatorState, boot: BootSettings): Body {
  const allowed = Object.entries(allowedValues(state)).map(([key, values]) => [
    `${key}@Redfish.AllowableValues`,
    values,
  ])
  const body: Body = { ...boot, ...(!state.behaviours.has('boot-values-unlisted') && Object.fromEntries(allowed)) }
  if (state.behaviours.has('mode-null')) body.BootSourceOverrideMode = null
  if (state.behaviours.has('http-uri-absent')) delete body.HttpBootUri
  return body
}

export function bootFields(state: EmulatorState): Body {
  const hasSettings = state.behaviours.has('boot-in-settings') || state.behaviours.has('settings-without-boot')
  return {
    Boot: state.behaviours.has('no-override') ? { BootOrder: [] } : shown(state, state.boot),
    ...(hasSettings && { '@Redfish.Settings': { SettingsObject: link(SETTINGS) } }),
  }
}

function checkProperty(state: EmulatorState, current: BootSettings, key: string, value: unknown): void {
  const { behaviours } = state
  const isUnknown = !(key in current) || (key === 'HttpBootUri' && behaviours.has('http-uri-absent'))
  if (isUnknown || behaviours.has('no-override')) {
    throw new Refusal(400, 'PropertyUnknown', `The property ${key} is not in the list of valid properties.`)
  }
  const isRefused =
    (key === 'BootSourceOverrideMode' && behaviours.has('mode-refused')) ||
    (key === 'HttpBootUri' && behaviours.has('http-uri-refused')) ||
    (key === 'BootSourceOverrideEnabled' && behaviours.has('enabled-refused-unchanged') && value === current[key])
  if (isRefused) throw new Refusal(400, 'PropertyNotWritable', `The property ${key} cannot be written.`)
  if (allowedValues(state)[key]?.includes(String(value)) === false) {
    throw new Refusal(400, 'PropertyValueNotInList', `The value '${String(value)}' for ${key} is not acceptable.`)
  }
}

/** Self-test outlasts at least one write, however short `powerDelayMs` is. */
function isInSelfTest(state: EmulatorState): boolean {
  if (!state.host.isOn() || !state.behaviours.has('refuses-during-post')) return false
  return strikesOnce(state, 'refuses-during-post') || isChanging(state)
}

function accepted(state: EmulatorState, current: BootSettings, { body }: Request): Partial<BootSettings> {
  if (isInSelfTest(state)) {
    throw new Refusal(400, 'UnableToModifyDuringSystemPOST', 'The value cannot be changed while the system is in POST.')
  }
  const wanted = { ...(body?.Boot as Partial<BootSettings> | undefined) }
  if (state.behaviours.has('refuses-every-override')) {
    throw new Refusal(400, 'UnsupportedOperation', 'This operation is not supported by this firmware.')
  }
  const missing = Object.keys(allowedValues(state)).find((key) => !(key in wanted))
  if (missing && state.behaviours.has('needs-whole-override')) {
    throw new Refusal(400, 'PropertyMissing', `The property ${missing} is required.`)
  }
  for (const [key, value] of Object.entries(wanted)) checkProperty(state, current, key, value)
  if (state.behaviours.has('mode-resets-when-omitted')) wanted.BootSourceOverrideMode ??= 'Legacy'
  if (state.behaviours.has('mode-flips-with-target') && wanted.BootSourceOverrideTarget)
    wanted.BootSourceOverrideMode = 'Legacy'
  if (state.behaviours.has('enabled-resets-when-omitted')) wanted.BootSourceOverrideEnabled ??= 'Once'
  if (state.behaviours.has('continuous-becomes-once') && wanted.BootSourceOverrideEnabled === 'Continuous') {
    wanted.BootSourceOverrideEnabled = 'Once'
  }
  if (state.behaviours.has('http-uri-dropped')) delete wanted.HttpBootUri
  return state.behaviours.has('ignores-boot') ? {} : wanted
}

export function patchSystem(state: EmulatorState, request: Request): Reply {
  if (state.behaviours.has('boot-in-settings')) {
    throw new Refusal(400, 'OperationSupportedInFutureStateURI', `This operation is supported at ${SETTINGS}.`)
  }
  Object.assign(state.boot, accepted(state, state.boot, request))
  return DONE
}

export function bootEndpoints(state: EmulatorState): Endpoints {
  if (state.behaviours.has('settings-without-boot')) {
    return { [SETTINGS]: document('ComputerSystem.v1_13_0', () => ({ Boot: { BootOrder: [] } })) }
  }
  if (!state.behaviours.has('boot-in-settings')) return {}
  const future = (): BootSettings => ({ ...state.boot, ...state.pendingBoot })
  const PATCH = (request: Request): Reply => {
    Object.assign(state.pendingBoot, accepted(state, future(), request))
    return DONE
  }
  return { [SETTINGS]: { ...document('ComputerSystem.v1_13_0', () => ({ Boot: shown(state, future()) })), PATCH } }
}

/** The override for the boot that is starting, which uses up a one-time one. */
export function consumeBootOverride(state: EmulatorState): string {
  const boot = Object.assign(state.boot, state.pendingBoot)
  state.pendingBoot = {}
  const target = boot.BootSourceOverrideEnabled === 'Disabled' ? 'None' : boot.BootSourceOverrideTarget
  if (boot.BootSourceOverrideEnabled === 'Once' || state.behaviours.has('continuous-cleared-after-use')) {
    Object.assign(boot, { BootSourceOverrideEnabled: 'Disabled', BootSourceOverrideTarget: 'None' })
  }
  return target
}
