// Which refusals mean "never", which mean "not yet", and how long to wait for the latter.
import { errorMessage, OperatorError } from '../../common/errors.ts'
import { RedfishRefusal, type RedfishBody, type RedfishService } from './service.ts'
import { pause } from './waits.ts'

/** Upper bounds; the connection's signal may end any wait sooner. */
export interface Patience {
  tooSoonMs: number
  selfTestMs: number
  readBackMs: number
}

export const DEFAULT_PATIENCE: Patience = { tooSoonMs: 120_000, selfTestMs: 600_000, readBackMs: 10_000 }

/** One computer system of one BMC. */
export interface RedfishSystem {
  service: RedfishService
  path: string
  patience: Patience
}

export interface Resource {
  path: string
  body: RedfishBody
}

const UNSUPPORTED_STATUSES = new Set([400, 404, 405, 410, 501])
const NOT_YET = new Set([
  'UnableToModifyDuringSystemPOST',
  'ActionParameterValueConflict',
  'InvalidOperationForSystemState',
  'PSU501',
])
const FIRST_PAUSE_MS = 100
const LONGEST_PAUSE_MS = 3000

function isTooSoon(error: unknown): error is RedfishRefusal {
  return error instanceof RedfishRefusal && error.messageIds.some((id) => NOT_YET.has(id))
}

/** The BMC will not take this request as it is, so another form of it is worth a try. */
export function isRejected(error: unknown): error is RedfishRefusal {
  return error instanceof RedfishRefusal && UNSUPPORTED_STATUSES.has(error.status) && !isTooSoon(error)
}

export function unsupported({ service }: RedfishSystem, fault: string, hint: string, cause?: unknown): OperatorError {
  const { label } = service.connection
  const words = cause ? ` (${errorMessage(cause).replace(label, 'it')})` : ''
  return new OperatorError('bmc-unsupported', `${label} ${fault}${words}`, { hint, cause })
}

/** Yields at once, then after growing pauses until the time is up. */
async function* attempts({ service }: RedfishSystem, limitMs: number): AsyncGenerator<void> {
  const { signal } = service.connection
  const deadline = performance.now() + limitMs
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    yield
    const left = deadline - performance.now()
    if (left <= 0) return
    await pause(Math.min(pauseMs, left), signal)
  }
}

export async function repeatWhileTooSoon(
  system: RedfishSystem,
  limitMs: number,
  write: () => Promise<void>,
): Promise<void> {
  let refusal: RedfishRefusal | undefined
  for await (const _ of attempts(system, limitMs)) {
    try {
      return await write()
    } catch (error) {
      if (!isTooSoon(error)) throw error
      // Should the caller's time run out first, this is the only place where the BMC's words appear.
      if (!refusal) system.service.connection.warn(`${error.message}; waiting to try again`)
      refusal = error
    }
  }
  throw refusal
}

/** Waits out the firmware's self-test, during which some BMCs take no settings. */
function patchSettings(system: RedfishSystem, path: string, body: RedfishBody): Promise<void> {
  return repeatWhileTooSoon(system, system.patience.selfTestMs, () => system.service.patch(path, body))
}

/** Sends each distinct body until one is taken. Otherwise returns the refusal of the first, which is the fullest. */
export async function patchFirstAccepted(
  system: RedfishSystem,
  path: string,
  bodies: RedfishBody[],
): Promise<RedfishRefusal | undefined> {
  let refusal: RedfishRefusal | undefined
  for (const body of new Map(bodies.map((each) => [JSON.stringify(each), each])).values()) {
    try {
      await patchSettings(system, path, body)
      return undefined
    } catch (error) {
      if (!isRejected(error)) throw error
      refusal ??= error
    }
  }
  return refusal
}

/** A write may take a moment to show. Returns the last body read, whether or not it `shows` the write. */
export async function readBack(
  system: RedfishSystem,
  path: string,
  shows: (body: RedfishBody) => boolean,
): Promise<RedfishBody> {
  let body = {}
  for await (const _ of attempts(system, system.patience.readBackMs)) {
    body = await system.service.get(path)
    if (shows(body)) break
  }
  return body
}

/** For a link that is advertised but may lead nowhere. */
export async function getIfThere({ service }: RedfishSystem, path: string | undefined): Promise<Resource | undefined> {
  if (path === undefined) return undefined
  try {
    return { path, body: await service.get(path) }
  } catch (error) {
    if (isRejected(error)) return undefined
    throw error
  }
}
