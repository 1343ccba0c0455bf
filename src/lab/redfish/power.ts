import { applyBios } from './bios.ts'
import { consumeBootOverride } from './boot.ts'
import {
  type Body,
  document,
  DONE,
  type Endpoints,
  Refusal,
  type Reply,
  type Request,
  ROOT,
  SYSTEM,
} from './messages.ts'
import { type EmulatorState, isChanging, strikesOnce } from './state.ts'

const RESET = `${SYSTEM}/Actions/ComputerSystem.Reset`
const RESET_INFO = `${SYSTEM}/ResetActionInfo`
const MONITOR = `${ROOT}/TaskService/TaskMonitors/1`

function resetTypes({ behaviours }: EmulatorState): string[] {
  const graceful = behaviours.has('no-graceful-shutdown') ? [] : ['GracefulShutdown']
  return [
    behaviours.has('force-on-only') ? 'ForceOn' : 'On',
    'ForceOff',
    'ForceRestart',
    'PushPowerButton',
    ...graceful,
  ]
}

export function powerFields(state: EmulatorState): Body {
  const action: Body = { target: RESET }
  if (state.behaviours.has('reset-types-in-action-info')) action['@Redfish.ActionInfo'] = RESET_INFO
  else if (!state.behaviours.has('reset-types-unlisted'))
    action['ResetType@Redfish.AllowableValues'] = resetTypes(state)
  const settled = state.host.isOn() ? 'On' : 'Off'
  const former = state.host.isOn() ? 'Off' : 'On'
  const meanwhile = state.behaviours.has('power-state-lags') ? former : `Powering${settled}`
  return {
    PowerState: isChanging(state) ? meanwhile : settled,
    Actions: { '#ComputerSystem.Reset': action },
  }
}

async function carryOut(state: EmulatorState, type: string): Promise<void> {
  const wasOn = state.host.isOn()
  if (wasOn && (type === 'ForceOff' || type === 'ForceRestart')) {
    await state.host.forceOff()
    state.powerLog.push('ForceOff')
  } else if (wasOn && (type === 'GracefulShutdown' || type === 'PushPowerButton')) {
    if (state.behaviours.has('ignores-shutdown')) return
    await state.host.pressPowerButton()
    state.powerLog.push('GracefulShutdown')
  }
  if (type === 'ForceRestart' || (!wasOn && ['On', 'ForceOn', 'PushPowerButton'].includes(type))) {
    applyBios(state)
    const target = consumeBootOverride(state)
    await state.host.powerOn(target)
    state.powerLog.push(`On ${target}`)
  }
  if (wasOn !== state.host.isOn()) state.lastPowerChangeAt = Date.now()
}

async function reset(state: EmulatorState, { body }: Request): Promise<Reply> {
  const type = String(body?.ResetType)
  if (!resetTypes(state).includes(type)) {
    throw new Refusal(400, 'ActionParameterValueNotInList', `The value '${type}' for ResetType is not acceptable.`)
  }
  const wantsOn = type === 'On' || type === 'ForceOn'
  const isThere = type !== 'ForceRestart' && type !== 'PushPowerButton' && wantsOn === state.host.isOn()
  if (isThere && state.behaviours.has('conflict-when-already-there')) {
    throw new Refusal(409, 'PSU501', `Server is already powered ${wantsOn ? 'ON' : 'OFF'}.`)
  }
  if (isChanging(state) && state.behaviours.has('invalid-state-while-changing')) {
    throw new Refusal(400, 'InvalidOperationForSystemState', 'The operation is not valid in this power state.')
  }
  if (wantsOn && strikesOnce(state, 'refuses-on-too-soon')) {
    throw new Refusal(409, 'ActionParameterValueConflict', 'The previous power operation is still under way.')
  }
  if (!state.behaviours.has('ignores-power') && !state.behaviours.has('task-fails')) await carryOut(state, type)
  const isTask = (['reset-as-task', 'task-fails', 'task-404-at-first'] as const).some((each) =>
    state.behaviours.has(each),
  )
  return isTask ? { status: 202, headers: { Location: MONITOR }, body: { TaskState: 'New' } } : DONE
}

function monitor(state: EmulatorState): Reply {
  if (strikesOnce(state, 'task-404-at-first')) throw new Refusal(404, 'ResourceMissingAtURI', 'There is no such job.')
  if (strikesOnce(state, 'reset-as-task') || isChanging(state)) return { status: 202, body: { TaskState: 'Running' } }
  if (!state.behaviours.has('task-fails')) return { status: 200, body: { TaskState: 'Completed' } }
  const Messages = [{ MessageId: 'Base.1.8.InternalError', Message: 'The power supply did not respond.' }]
  return { status: 200, body: { TaskState: 'Exception', Messages } }
}

export function powerEndpoints(state: EmulatorState): Endpoints {
  const parameter = { Name: 'ResetType', Required: true, DataType: 'String', AllowableValues: resetTypes(state) }
  return {
    [RESET]: { POST: (request) => reset(state, request) },
    [RESET_INFO]: document('ActionInfo.v1_1_2', () => ({ Parameters: [parameter] })),
    [MONITOR]: { GET: () => monitor(state) },
  }
}
