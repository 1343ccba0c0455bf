import assert from 'node:assert/strict'
import { expect, test } from '@jest/globals'
import fc from 'fast-check'
import { armedInstall, isOpen, sessionOf } from '../../../src/api/install.ts'
import { asJson } from '../../../src/common/json.ts'
import { abortInstall, disarm } from '../../../src/install/session.ts'
import { advance } from '../../../src/install/state.ts'
import { issueToken } from '../../../src/install/tokens.ts'
import { next } from '../../../src/install/transition.ts'
import { bootDeliveries } from '../../../src/netboot/delivery.ts'
import { outcome } from '../../../src/store/changes.ts'
import { machine } from '../../support/machines.ts'

const AT = '2026-01-01T00:00:00.000Z'
const SEEDED = { seed: 20_260_101, numRuns: 200 }

const prepared = fc.record({ foreignInstaller: fc.boolean(), join: fc.constantFrom(undefined, {}) })
const machineEvent = fc.oneof(
  fc.constantFrom(...['heard', 'installer-started', 'written', 'written'].map((type) => ({ type }))),
  fc.constantFrom({ type: 'disk-chosen', disk: '/dev/sda' }, { type: 'progressed', message: 'writing' }),
  fc.boolean().map((isFinished) => ({ type: 'booted', message: 'init', isFinished })),
  fc.constantFrom({ type: 'disk-chosen', disk: '/dev/sda' }, { type: 'written' }),
  fc.constantFrom(false, false, true).map((final) => ({ type: 'faulted', fault: { code: 'x', message: 'x', final } })),
)
const anyEvent = fc.oneof(
  { weight: 6, arbitrary: machineEvent },
  prepared.map((plan) => ({ type: 'prepared', plan })),
  { weight: 2, arbitrary: fc.constantFrom('PXE', 'HTTP', undefined).map((delivery) => ({ type: 'armed', delivery })) },
  { weight: 3, arbitrary: fc.constantFrom('retried', 'disarmed', 'configured', 'joined').map((type) => ({ type })) },
  fc.constant({ type: 'failed', cause: 'cancelled' }),
)

test('in any order of events, a written disk is never offered to the installer again', () => {
  const reached = new Set()
  // A late event of the install before is as likely as after a cancel; a kill repeats the last one.
  const steps = fc.array(fc.tuple(anyEvent, fc.constantFrom(0, 0, 0, 0, 1), fc.boolean()), {
    maxLength: 120,
    size: 'max',
  })
  fc.assert(
    fc.property(steps, (all) => {
      let [state, latest] = [{} as any, 0]
      const written = new Set()
      for (const [event, age, isRepeated] of all) {
        const uid = `op${event.type === 'prepared' ? latest + 1 : latest - age}`
        for (let count = isRepeated ? 2 : 1; count > 0; count--) {
          Object.values(Object.freeze(state)).forEach(Object.freeze)
          const after = next(state, uid, event, AT)
          if (!after) continue
          if (event.type === 'prepared') latest++
          const writesAgain = written.has(uid) && (after.netboot?.armed || event.type === 'disk-chosen')
          if (event.type === 'written') written.add(uid)
          const isArmedForNothing = after.netboot?.armed && !isOpen(after.install)
          assert(!writesAgain, 'a written disk is offered again')
          assert(!isArmedForNothing, 'a closed install is armed')
          assert(uid === `op${latest}`, "an earlier install's event is taken")
          reached.add((state = after).install.stage)
        }
      }
    }),
    SEEDED,
  )
  expect(reached.size).toBe(9)
})

/** A machine and its BMC, under a server that is killed after a given number of writes to either. */
function world() {
  const records = new Map([['Machine', outcome({ action: 'create', resource: machine('n1', {}) }, undefined)]])
  const self = {
    override: 'none',
    writesLeft: Infinity,
    records,
    current: () => asJson(records.get('Machine')),
  }
  const killed = new Error('killed')
  const write = () => {
    if (self.writesLeft-- <= 0) throw killed
  }
  const store = {
    get: async (kind) => records.get(kind) && asJson(records.get(kind)),
    async commit([change]) {
      write()
      return [records.set(change.resource.kind, outcome(change, records.get(change.resource.kind))).get('Machine')]
    },
  }
  const bmc = {
    async setBootDevice({ device }) {
      write()
      self.override = device
      return { notes: [] }
    },
  }
  const deliveries = bootDeliveries(async () => 'http://10.0.0.1/shim.efi')
  const disarming = () => ({ store, deliveries, machine: self.current(), bmc: async () => bmc, warn() {} })
  const tell = (uid, event) => advance(store, self.current(), uid, event)
  const actions = {
    prepare: (uid) => tell(uid, { type: 'prepared', plan: {} }),
    async arm(uid) {
      if (self.current().status?.install?.stage !== 'Prepared') return
      await issueToken(store, self.current(), uid, 60_000)
      if (await tell(uid, { type: 'armed', delivery: 'HTTP' }))
        await deliveries.HTTP.arm(bmc, self.current(), { urls: [] })
    },
    retry: (uid) => tell(uid, { type: 'retried' }),
    clear: async (uid) => self.current().status?.install?.writtenAt && disarm(disarming(), uid),
    cancel: (uid) => abortInstall(disarming(), uid, 'cancelled'),
  }
  return Object.assign(self, {
    async run(step, uid, writes) {
      self.writesLeft = writes
      await (typeof step === 'string' ? actions[step](uid) : tell(uid, step)).catch((error) => {
        if (error !== killed) throw error
      })
    },
  })
}

test('whatever is killed and whenever, the next server finds the session, and ends it', async () => {
  const step = fc.oneof(fc.constantFrom('prepare', 'arm', 'arm', 'retry', 'clear', 'cancel'), machineEvent)
  const steps = fc.array(fc.tuple(step, fc.constantFrom(0, 1, 2, 3, Infinity, Infinity)), {
    maxLength: 40,
    size: 'max',
  })
  let leftBehind = 0
  await fc.assert(
    fc.asyncProperty(steps, async (all) => {
      const rack = world()
      for (const [index, [action, writes]] of all.entries()) {
        const latest = rack.current().status?.install?.operationUid ?? 'none'
        await rack.run(action, action === 'prepare' ? `op${index}` : latest, writes)
      }
      const session = sessionOf(rack.current().status)
      if (rack.override !== 'none' && !isOpen(rack.current().status.install)) leftBehind++
      if (session) await rack.run('cancel', session.operationUid, Infinity)
      expect({
        session: sessionOf(rack.current().status),
        offered: armedInstall(rack.current()),
        token: rack.records.get('Secret'),
        override: rack.override,
      }).toEqual({ override: 'none' })
    }),
    SEEDED,
  )
  expect(leftBehind).toBeGreaterThan(0)
})

test('an attempt that fails before it reaches the disk leaves the installed system as it is', () => {
  const run = (state, uid, ...events) => events.reduce((at, event) => next(at, uid, event, AT), state)
  const begin = (image) => [{ type: 'prepared', plan: { image } }, { type: 'armed' }]
  const [chosen, failed] = [
    { type: 'disk-chosen', disk: '/dev/sda' },
    { type: 'failed', cause: 'cancelled' },
  ]
  const done = run({}, 'first', ...begin('debian:13'), chosen, { type: 'written' }, { type: 'configured' })
  expect({
    untouched: run(done, 'second', ...begin('flatcar'), failed).installed,
    begun: run(done, 'second', ...begin('flatcar'), chosen, failed).installed,
  }).toEqual({ untouched: expect.objectContaining({ image: 'debian:13', isFinished: true }), begun: undefined })
})
