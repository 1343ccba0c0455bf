import { setTimeout as sleep } from 'node:timers/promises'
import { powerOff, waitForPower } from '../../../src/bmc/power.ts'
import { OperatorError } from '../../../src/common/errors.ts'

const options = { signal: new AbortController().signal, pollMs: 1, warn: () => {} }
const failure = (code) => new OperatorError(code, code)

function reading(answers): any {
  return {
    powerState: async () => (typeof answers[0] === 'string' ? answers.shift() : Promise.reject(answers.shift())),
  }
}

/** Stays on until it is forced off; `shutdown` is its answer to a graceful request. */
function stubborn(shutdown: () => Promise<unknown>): any {
  const log: string[] = []
  return {
    log,
    powerState: async () => (log.includes('force-off') ? 'Off' : 'On'),
    requestPower: async (request) => (request === 'shutdown' ? shutdown() : log.push(request)),
  }
}

test('a wait goes on through states in between and passing errors', async () => {
  const answers = ['PoweringOn', failure('bmc-unreachable'), 'Reset', 'On']
  await waitForPower(reading(answers), 'On', options)
  expect(answers).toEqual([])
})

test('a wait ends at a refused password', async () => {
  const bmc = reading([failure('bmc-unauthorized'), 'On'])
  await expect(waitForPower(bmc, 'On', options)).rejects.toMatchObject({ code: 'bmc-unauthorized' })
})

test('a shutdown request that outlasts the grace period does not hold up the force, and is seen out', async () => {
  const bmc = stubborn(() => sleep(200).then(() => bmc.log.push('shutdown answered')))
  await powerOff(bmc, { ...options, gracePeriodMs: 10 })
  expect(bmc.log).toEqual(['force-off', 'shutdown answered'])
})

test('a shutdown whose answer was lost still gets its grace period', async () => {
  const bmc = stubborn(() => Promise.reject(failure('bmc-unreachable')))
  await powerOff(bmc, { ...options, gracePeriodMs: 20, warn: (message) => bmc.log.push(message) })
  expect(bmc.log).toEqual(['the system did not shut down within 20ms; forcing the power off', 'force-off'])
})

test('an abort during the grace period does not cut the power', async () => {
  const controller = new AbortController()
  const bmc = stubborn(async () => controller.abort(failure('interrupted')))
  const done = powerOff(bmc, { ...options, signal: controller.signal, gracePeriodMs: 60_000 })
  await expect(done).rejects.toMatchObject({ code: 'interrupted' })
  expect(bmc.log).toEqual([])
})
