// Which refusals mean "never", which mean "not yet", and how long to wait for the latter.
import { errorMessage, OperatorError } from '../../common/errors.ts'
import { poll, retry } from '../../common/wait.ts'
import { RedfishRefusal, type RedfishBody, type RedfishService } from './service.ts'

/** Upper bounds; the connection's signal may end any wait sooner. */
export const DEFAULT_TIMEOUTS = { tooSoonMs: 120_000, selfTestMs: 600_000, readBackMs: 10_000 }
export type Timeouts = typeof DEFAULT_TIMEOUTS

/** One computer system of one BMC. */
export interface RedfishSystem {
  service: RedfishService
  path: string
  timeouts: Timeouts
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
const BACKOFF = { firstMs: 100, longestMs: 3000 }
const READ_BACK_EVERY_MS = 500

function isTooSoon(error: unknown): error is RedfishRefusal {
  return error instanceof RedfishRefusal && error.messageIds.some((id) => NOT_YET.has(id))
}

/** The BMC will not take this request as it is, so another form of it is worth a try. */
function isRejected(error: unknown): error is RedfishRefusal {
  return error instanceof RedfishRefusal && UNSUPPORTED_STATUSES.has(error.status) && !isTooSoon(error)
}

export function unsupported({ service }: RedfishSystem, fault: string, hint: string, cause?: unknown): OperatorError {
  const { label } = service.connection
  const words = cause ? ` (${errorMessage(cause).replace(label, 'it')})` : ''
  return new OperatorError('bmc-unsupported', `${label} ${fault}${words}`, { hint, cause })
}

export function repeatWhileTooSoon(system: RedfishSystem, limitMs: number, write: () => Promise<void>): Promise<void> {
  const { connection } = system.service
  return retry({ backoff: BACKOFF, limitMs, when: isTooSoon, signal: connection.signal }, (count) =>
    write().catch((error: unknown) => {
      // Should the caller's time run out first, this is the only place where the BMC's words appear.
      if (count === 1 && isTooSoon(error)) connection.warn(`${error.message}; waiting to try again`)
      throw error
    }),
  )
}

/** Resolves with the refusal if the BMC will not take the write as it is. */
export async function rejectionOf(write: Promise<void>): Promise<RedfishRefusal | undefined> {
  try {
    await write
    return undefined
  } catch (error) {
    if (isRejected(error)) return error
    throw error
  }
}

/** Sends each distinct body until one is taken. Otherwise returns the refusal of the first, which is the fullest. */
export async function patchFirstAccepted(
  system: RedfishSystem,
  path: string,
  bodies: RedfishBody[],
): Promise<RedfishRefusal | undefined> {
  let refusal: RedfishRefusal | undefined
  for (const body of new Map(bodies.map((each) => [JSON.stringify(each), each])).values()) {
    // Waits out the firmware's self-test, during which some BMCs take no settings.
    const write = repeatWhileTooSoon(system, system.timeouts.selfTestMs, () => system.service.patch(path, body))
    const error = await rejectionOf(write)
    if (!error) return undefined
    refusal ??= error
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
  const { service, timeouts } = system
  const options = { everyMs: READ_BACK_EVERY_MS, limitMs: timeouts.readBackMs, signal: service.connection.signal }
  await poll(options, async () => shows((body = await service.get(path))))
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
