import { jest } from '@jest/globals'
import fc from 'fast-check'
import { sleep } from '../../../src/common/wait.ts'
import { OperatorError } from '../../../src/common/errors.ts'
import { runRollout } from '../../../src/rollouts/engine.ts'

const POLICY = { maxUnavailable: 1, allowOutage: false, minReadyMs: 5000, maxAttempts: 3, stepTimeoutMs: 60_000 }
type Fate = 'works' | 'fails' | 'breaks' | 'fatal'
type Spec = { isControlPlane?: boolean; isReady?: boolean; age?: number; takesMs?: number; fates?: Fate[] }

beforeEach(() => void jest.useFakeTimers())
afterEach(() => void jest.useRealTimers())

/** A cluster whose nodes go on with a task when the command dies, and whose API is slow and sometimes away. */
function simulate(specs: Spec[], policy = {}, lags = [0]) {
  const usual = { isControlPlane: false, isChosen: true, isCurrent: false, isReady: true, isReachable: true }
  const nodes = specs.map(({ fates = [], ...spec }, index) => ({
    ...usual,
    name: `n${index}`,
    age: 0,
    takesMs: 3000,
    fates: [...fates],
    ...spec,
  }))
  const tasks = new Map<string, { fate: Fate; endsAt: number }>()
  const starts: { node: string; at: number; wasReady: boolean; down: string[]; busy: string[] }[] = []
  const busy = new Set<string>()
  let stored = { id: 'r', kind: 'upgrade', goal: '', nodes: {} }
  let calls = 0

  async function travel(signal: AbortSignal) {
    const lag = lags[calls++ % lags.length]!
    await sleep(Math.abs(lag), signal)
    signal.throwIfAborted()
    if (lag < 0 && calls < 200) throw new OperatorError('kube-unreachable', 'the API is away')
  }

  function begin(node: (typeof nodes)[number], ticket: string) {
    const down = nodes.filter((one) => one.isControlPlane === node.isControlPlane && !one.isReady)
    starts.push({
      node: node.name,
      at: Date.now(),
      wasReady: node.isReady,
      down: down.map(({ name }) => name),
      busy: [...busy],
    })
    const fate = node.fates.shift() ?? 'works'
    node.isReady = false
    busy.add(node.name)
    tasks.set(ticket, { fate, endsAt: Date.now() + node.takesMs })
    setTimeout(() => {
      busy.delete(node.name)
      Object.assign(node, { isReady: fate !== 'breaks', isCurrent: fate === 'works' })
    }, node.takesMs)
  }

  /** Resolves to `done`, `killed` or the error. */
  async function run(killAfterMs?: number, changes = {}, observer = {}) {
    const killer = new AbortController()
    const { signal } = killer
    const timer = killAfterMs === undefined ? undefined : setTimeout(() => killer.abort('killed'), killAfterMs)
    const progress = structuredClone(stored)
    const journal = {
      progress,
      confirm: async () => {},
      async save() {
        await travel(signal)
        stored = structuredClone(progress)
        await travel(signal)
      },
    }
    async function restart({ node, ticket }) {
      signal.throwIfAborted()
      if (!tasks.has(ticket)) begin(nodes[Number(node.slice(1))]!, ticket)
      const { fate, endsAt } = tasks.get(ticket)!
      await sleep(Math.max(0, endsAt - Date.now()) + 1, signal)
      signal.throwIfAborted()
      if (fate !== 'works')
        throw new OperatorError('task-failed', `it ${fate}`, fate === 'fatal' ? { retry: 'futile' } : {})
    }
    async function observe() {
      const seen = structuredClone(nodes)
      await travel(signal)
      const planes = seen.filter(({ isControlPlane }) => isControlPlane)
      const [members, healthy] = [planes, planes.filter(({ isReady }) => isReady)].map((all) =>
        all.map(({ name }) => name),
      )
      return { nodes: seen, etcd: { members, healthy } }
    }
    const steps = { prepare: () => sleep(500, signal), restart }
    let outcome
    runRollout({ observe, steps }, journal, { ...POLICY, ...policy, ...changes }, { signal, ...observer }).then(
      () => (outcome = 'done'),
      (error) => (outcome = error),
    )
    for (let minutes = 0; !outcome && minutes < 600; minutes++)
      await jest.advanceTimersByTimeAsync(killAfterMs ?? 60_000)
    clearTimeout(timer)
    return outcome
  }

  return { nodes, starts, run, order: () => starts.map(({ node }) => node) }
}

const plane = { isControlPlane: true }

test('control planes go first, then the unready, then the oldest', async () => {
  const cluster = simulate([{ age: 3 }, { age: 1 }, { age: 9, isReady: false }, { ...plane, age: 9 }])

  expect(await cluster.run()).toBe('done')
  expect(cluster.order()).toEqual(['n3', 'n2', 'n1', 'n0'])
})

test('no control plane is begun while the server holds the lock for another', async () => {
  const cluster = simulate([plane, plane, plane])
  const freeAt = Date.now() + 30_000

  expect(
    await cluster.run(undefined, {}, { lockedBy: async () => (Date.now() < freeAt ? 'leaving' : undefined) }),
  ).toBe('done')

  expect(cluster.starts[0]!.at).toBeGreaterThanOrEqual(freeAt)
})

test('a node stays Ready for the minimum time before the next one goes', async () => {
  const cluster = simulate([{}, {}], { minReadyMs: 120_000 })

  await cluster.run()

  expect(cluster.starts[1]!.at - cluster.starts[0]!.at).toBeGreaterThanOrEqual(123_000)
})

test('a failure is tried again ever more slowly, then stops the rollout; a rerun starts with that node', async () => {
  const cluster = simulate([{ age: 1 }, { fates: ['fails', 'fails', 'fails'] }])

  expect(await cluster.run()).toMatchObject({ code: 'rollout-failed', message: 'the upgrade stopped at n1: it fails' })
  const [first, second, third] = cluster.starts.map(({ at }) => at)
  expect(second! - first!).toBeGreaterThan(15_000)
  expect(third! - second!).toBeGreaterThan(22_500)

  expect(await cluster.run()).toBe('done')
  expect(cluster.order()).toEqual(['n1', 'n1', 'n1', 'n1', 'n0'])
})

test('a final failure is not tried again', async () => {
  const cluster = simulate([{ fates: ['fatal'] }, {}])

  expect(await cluster.run()).toMatchObject({ code: 'rollout-failed' })
  expect(cluster.order()).toEqual(['n0'])
})

test('two nodes that failed together come through under a tighter bound', async () => {
  const cluster = simulate([{ fates: ['fatal'] }, { fates: ['fatal'] }], { maxUnavailable: 2 })
  await cluster.run()

  expect(await cluster.run(undefined, { maxUnavailable: 1 })).toBe('done')
  expect(cluster.starts.slice(2).map(({ busy }) => busy)).toEqual([[], []])
})

test('no control plane goes while another is down, nor one of two unless an outage is allowed', async () => {
  const limping = simulate([plane, plane, { ...plane, isReady: false, isChosen: false } as Spec])
  const [pair, allowed] = [simulate([plane, plane]), simulate([plane, plane], { allowOutage: true })]

  expect(await limping.run()).toMatchObject({ code: 'unhealthy', message: expect.stringMatching(/n2 is unavailable/) })
  expect(await pair.run()).toMatchObject({ code: 'unhealthy', message: expect.stringMatching(/--allow-outage/) })
  expect(await allowed.run()).toBe('done')
  expect([limping.order(), pair.order(), allowed.order()]).toEqual([[], [], ['n0', 'n1']])
})

test('under random failures, outages and kills the bound holds, and reruns finish the work', async () => {
  const node = fc.record({
    isReady: fc.constantFrom(true, true, true, true, false),
    age: fc.nat(3),
    takesMs: fc.integer({ min: 1, max: 20_000 }),
    fates: fc.array(fc.constantFrom<Fate>('fails', 'breaks', 'fatal'), { maxLength: 2 }),
  })
  const scenario = fc.record({
    planes: fc.constantFrom(0, 1, 3, 5).chain((size) => fc.array(node, { minLength: size, maxLength: size })),
    workers: fc.array(node, { maxLength: 8 }),
    maxUnavailable: fc.integer({ min: 1, max: 4 }),
    kills: fc.array(fc.integer({ min: 1, max: 60_000 }), { maxLength: 8 }),
    lags: fc.array(fc.integer({ min: -500, max: 4000 }), { maxLength: 6 }),
  })
  let mostAtOnce = 0

  const property = fc.asyncProperty(scenario, async ({ planes, workers, maxUnavailable, kills, lags }) => {
    const specs = [...planes.map((one) => ({ ...one, ...plane })), ...workers]
    const cluster = simulate(specs, { maxUnavailable }, [0, 0, 0, ...lags])
    let outcome
    for (let runs = 0; outcome !== 'done' && runs < 60; runs++) {
      outcome = await cluster.run(kills[runs])
      if (outcome.code !== 'unhealthy') continue
      // The operator is asked for a repair only when a node is really down.
      const down = cluster.nodes.filter(({ isReady }) => !isReady)
      expect(down).not.toEqual([])
      for (const one of down) one.isReady = true
    }

    const isPlane = (name: string) => Number(name.slice(1)) < planes.length
    for (const { node, wasReady, down, busy } of cluster.starts) {
      const bound = isPlane(node) ? 1 : maxUnavailable
      if (wasReady) expect(down.length).toBeLessThan(bound)
      expect(busy.length).toBeLessThan(bound)
      expect(busy.filter(isPlane)).toEqual([])
      mostAtOnce = Math.max(mostAtOnce, busy.length + 1)
    }
    expect(outcome).toBe('done')
    // Each node was restarted once for each of its failures, and once more.
    expect(cluster.starts).toHaveLength(specs.reduce((sum, { fates }) => sum + fates.length + 1, 0))
    expect(cluster.nodes.filter(({ isCurrent, isReady }) => !isCurrent || !isReady)).toEqual([])
  })

  await fc.assert(property, { seed: 6443, numRuns: 80 })
  expect(mostAtOnce).toBe(4)
})
