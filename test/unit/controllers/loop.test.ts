import { jest } from '@jest/globals'
import fc from 'fast-check'
import { Registry } from 'prom-client'
import { InputError, OperatorError } from '../../../src/common/errors.ts'
import { LoopMetrics, ReconcileLoop } from '../../../src/controllers/loop.ts'

beforeEach(() => void jest.useFakeTimers())
afterEach(() => {
  jest.useRealTimers()
  jest.restoreAllMocks()
})

const futile = () => new OperatorError('unfit', '', { retry: 'futile' })
const pass = (ms = 0) => jest.advanceTimersByTimeAsync(ms)

function loopOf(reconcile, workers = 1, registry = new Registry(), metrics = new LoopMetrics(registry)) {
  const events: any[] = []
  const loop = new ReconcileLoop({ name: 'test', workers, reconcile, metrics, report: (one) => events.push(one) })
  return { loop, events, registry }
}

/** A loop whose reconciles end only when the test ends them. */
function manualLoop(workers = 1) {
  const runs: any[] = []
  const reconcile = (key, signal) => new Promise((resolve, reject) => runs.push({ key, signal, resolve, reject }))
  const made = loopOf(reconcile, workers)
  return {
    ...made,
    runs,
    keys: () => runs.map(({ key }) => key).join(' '),
    enqueue: async (...keys) => {
      for (const key of keys) made.loop.enqueue(key)
      await pass()
    },
    end: async (index, outcome?) => {
      runs[index][outcome instanceof Error ? 'reject' : 'resolve'](outcome)
      await pass()
    },
  }
}

test('keys run in the order of their arrival, once each, within the bound', async () => {
  const { enqueue, end, keys } = manualLoop(2)
  await enqueue('a', 'b', 'c', 'd', 'c', 'a')
  expect(keys()).toBe('a b')
  await end(1)
  expect(keys()).toBe('a b c')
  for (const index of [0, 2, 3]) await end(index)
  expect(keys()).toBe('a b c d')
})

test('a key enqueued while it runs waits for itself, then runs once more behind the others', async () => {
  const { enqueue, end, keys } = manualLoop(2)
  await enqueue('a')
  await enqueue('a', 'a', 'b', 'c')
  expect(keys()).toBe('a b')
  for (const index of [0, 1, 2, 3]) await end(index)
  expect(keys()).toBe('a b c a')
})

test.each([1000, 40 * 24 * 3_600_000])('a requeue after %d ms comes then and no sooner', async (requeueAfterMs) => {
  const { enqueue, end, keys } = manualLoop()
  await enqueue('a')
  await end(0, { requeueAfterMs })
  await pass(requeueAfterMs - 1)
  expect(keys()).toBe('a')
  await pass(1)
  expect(keys()).toBe('a a')
})

test.each([{ requeueAfterMs: 1000 }, new Error('no')])('an enqueue replaces the delay after %p', async (outcome) => {
  const { enqueue, end, keys } = manualLoop()
  await enqueue('a')
  await end(0, outcome)
  await enqueue('a')
  await enqueue('a')
  await end(1, outcome)
  expect(keys()).toBe('a a a')
  await end(2)
  expect(jest.getTimerCount()).toBe(0)
})

test.each([
  [0, [250, 500, 1000], 150_000],
  [1, [500, 1000, 2000], 300_000],
])('retries double up to a ceiling when the jitter draws %d', async (draw, first, ceiling) => {
  jest.spyOn(Math, 'random').mockReturnValue(draw)
  const times: number[] = []
  const { loop, events } = loopOf(() => {
    times.push(Date.now())
    throw new Error('no route')
  })
  loop.enqueue('a')
  await pass(3_600_000)
  const gaps = times.slice(1).map((time, index) => time - times[index])
  expect([gaps.slice(0, 3), gaps.at(-1)]).toEqual([first, ceiling])
  expect(events).toHaveLength(times.length)
  expect(events[0]).toMatchObject({ service: 'test', level: 'warn', message: expect.stringMatching(/^a: no route/) })
})

test('a success resets the back-off', async () => {
  const { enqueue, end, events } = manualLoop()
  for (const [index, outcome] of [new Error('x'), new Error('x'), undefined, new Error('x')].entries()) {
    await enqueue('a')
    await end(index, outcome)
  }
  expect(events.map(({ message }) => /failure (\d)/.exec(message)![1])).toEqual(['1', '2', '1'])
})

test('a terminal error is reported with its hint, and runs again only when enqueued', async () => {
  const { enqueue, end, keys, events } = manualLoop()
  await enqueue('a')
  await end(0, new OperatorError('unfit', 'it is broken', { hint: 'mend it', retry: 'futile' }))
  await pass(3_600_000)
  expect(keys()).toBe('a')
  expect(events).toMatchObject([{ level: 'error', message: 'a: it is broken; mend it' }])
  await enqueue('a')
  expect(keys()).toBe('a a')
})

test.each([
  ['a Secret that is not there yet is retried', new InputError('secret-not-found', ''), 'a a'],
  ['a password that the BMC refused is not retried', new OperatorError('bmc-unauthorized', ''), 'a'],
  ['a password that IPMI cannot carry is not retried', new InputError('bmc-unauthorized', ''), 'a'],
])('%s', async (_title, error, runs) => {
  const { enqueue, end, keys } = manualLoop()
  await enqueue('a')
  await end(0, error)
  await pass(3_600_000)
  expect(keys()).toBe(runs)
})

test('cancel forgets a delayed, a running and a queued key, and the aborted one is no failure', async () => {
  const { loop, enqueue, end, keys, runs, events } = manualLoop()
  await enqueue('delayed', 'running', 'queued')
  await end(0, { requeueAfterMs: 10 })
  await enqueue('running')
  for (const key of ['delayed', 'running', 'queued', 'unknown']) loop.cancel(key)
  expect(runs[1].signal.reason.code).toBe('cancelled')
  await end(1, runs[1].signal.reason)
  await pass(3_600_000)
  expect([keys(), events]).toEqual(['delayed running', []])
})

test('a key enqueued after its cancellation starts afresh once the aborted run has ended', async () => {
  const { loop, enqueue, end, runs } = manualLoop(2)
  await enqueue('a')
  loop.cancel('a')
  await enqueue('a')
  expect(runs).toHaveLength(1)
  await end(0)
  expect(runs.map(({ signal }) => signal.aborted)).toEqual([true, false])
})

test('disposal aborts what runs, waits for it, and leaves nothing behind', async () => {
  const { loop, enqueue, end, keys, runs } = manualLoop()
  await enqueue('delayed', 'running', 'queued')
  await end(0, { requeueAfterMs: 10 })
  const disposed = jest.fn()
  void loop[Symbol.asyncDispose]().then(disposed)
  await enqueue('late')
  expect(runs[1].signal.aborted).toBe(true)
  expect(disposed).not.toHaveBeenCalled()
  await end(1, { requeueAfterMs: 10 })
  expect(disposed).toHaveBeenCalled()
  expect([keys(), jest.getTimerCount()]).toEqual(['delayed running', 0])
})

test('metrics show the load and each kind of result', async () => {
  const { loop, enqueue, end, registry } = manualLoop(2)
  await enqueue(...'abcdefgh'.split(''))
  await pass(1500)
  loop.cancel('e')
  for (const [index, outcome] of [undefined, { requeueAfterMs: 9 }, new Error(), futile()].entries()) {
    await end(index, outcome)
  }
  loop.cancel('f')
  await end(4)
  await enqueue('i')
  const lines = (await registry.metrics()).split('\n')
  const results = ['success', 'requeue', 'error', 'terminal', 'cancelled']
  expect(lines).toEqual(
    expect.arrayContaining([
      ...results.map((result) => `metalman_reconciles_total{controller="test",result="${result}"} 1`),
      'metalman_reconcile_duration_seconds_sum{controller="test"} 3',
      'metalman_reconcile_queue_depth{controller="test"} 1',
      'metalman_reconcile_active_workers{controller="test"} 2',
      'metalman_reconcile_workers{controller="test"} 2',
    ]),
  )
})

test('in any interleaving no key overlaps itself, the bound holds, and no enqueue is lost', async () => {
  const step = fc.tuple(
    fc.constantFrom('enqueue', 'enqueue', 'cancel'),
    fc.constantFrom('a', 'b', 'c', 'd'),
    fc.nat(30),
  )
  const outcome = fc.tuple(fc.nat(40), fc.constantFrom('rest', 'requeue', 'fail', 'terminal'))
  const inputs = [fc.integer({ min: 1, max: 3 }), fc.array(step, { size: 'medium' }), fc.array(outcome)] as const
  const property = fc.asyncProperty(...inputs, async (workers, steps, outcomes) => {
    const script = outcomes.values()
    const [active, owed, faults] = [new Set(), new Set(), [] as string[]]
    const { loop } = loopOf(async (key) => {
      if (active.has(key) || active.size >= workers) faults.push(key)
      active.add(key)
      owed.delete(key)
      const [ms, ending] = script.next().value ?? [5, 'rest']
      await new Promise((resolve) => setTimeout(resolve, ms))
      active.delete(key)
      if (ending === 'fail' || ending === 'terminal') throw ending === 'fail' ? new Error() : futile()
      return ending === 'requeue' ? { requeueAfterMs: ms } : undefined
    }, workers)
    for (const [action, key, pause] of steps) {
      loop[action](key)
      owed[action === 'enqueue' ? 'add' : 'delete'](key)
      if (pause > 10) await pass(pause)
    }
    await pass(3_600_000)
    expect([faults, [...owed], [...active], jest.getTimerCount()]).toEqual([[], [], [], 0])
  })
  await fc.assert(property, { seed: 4, numRuns: 100 })
})
