import { formatDuration } from '../../common/duration.ts'
import { parseObject, textField } from '../../common/json.ts'
import { sendText } from '../../net/http/send.ts'
import { oneLine } from '../wire.ts'
import type { InstallExchange, InstallRoute } from './context.ts'

/** cloud-init's last stage, and the unit that we add to an Ignition config. */
const LAST_EVENTS = ['modules-final', 'first-boot']
/** Between two stored events that need no key and decide nothing. */
const KEYLESS_PAUSE_MS = 1000
/** Kubernetes dates a certificate back by this much, so a node that is further behind cannot use its own. */
const MAX_SKEW_MS = 5 * 60_000

/** Takes an event of cloud-init's webhook. Junk gets 200 too, since an error would only be sent again. */
export async function takeFirstBootEvent({
  response,
  body,
  install: before,
  tell,
  log,
}: InstallExchange): Promise<void> {
  const event = parseObject(body)
  const [name, type, result, description] = ['name', 'event_type', 'result', 'description'].map((field) =>
    oneLine(textField(event, field) ?? ''),
  )
  const failed = type === 'finish' && result?.toUpperCase() !== 'SUCCESS'
  // There are a hundred events a boot; the whole stages' are enough for the store.
  const isWorthStoring = failed || !name?.includes('/') || before.stage === 'Written'
  const decides = failed ? !before.fault : type === 'finish' && LAST_EVENTS.includes(name ?? '') && !before.configuredAt
  const isTooSoon = before.foreignInstaller && !decides && Date.now() - Date.parse(before.updatedAt) < KEYLESS_PAUSE_MS
  if (name && before.writtenAt && isWorthStoring && !isTooSoon) {
    const message = `${name}: ${description || result || type}`
    const cause = `the first boot failed in ${message}`
    if (failed) await tell({ type: 'faulted', fault: { code: 'first-boot-failed', message: cause, final: true } })
    await tell({ type: 'booted', message, isFinished: !failed && type === 'finish' && LAST_EVENTS.includes(name) })
    log('first-boot', failed ? 'error' : 'info', message)
    const skewMs = typeof event?.timestamp === 'number' ? event.timestamp * 1000 - Date.now() : 0
    if (Math.abs(skewMs) > MAX_SKEW_MS && before.stage === 'Written') {
      const amount = formatDuration(Math.round(Math.abs(skewMs) / 60_000) * 60_000)
      log('wrong-clock', 'warn', `its clock is ${amount} ${skewMs < 0 ? 'behind' : 'ahead of'} this server's`)
    }
  }
  sendText(response, 200, 'ok\n')
}

export const firstBoot: InstallRoute = {
  methods: ['POST'],
  caller: 'report-key',
  isOpen: () => true,
  handle: takeFirstBootEvent,
}
