import { Registry } from 'prom-client'
import { LoopMetrics } from '../../../src/controllers/loop-metrics.ts'
import { OperationController } from '../../../src/controllers/operations/controller.ts'
import { createOperation, findRepeated, planOperation } from '../../../src/operations/create.ts'
import { INSTALL_TTL_SECONDS, isStillNeeded } from '../../../src/operations/expiry.ts'
import { markInstalled } from '../../../src/operations/mark-installed.ts'
import { provision } from '../../../src/operations/provision.ts'
import { repaveMachines } from '../../../src/operations/repave.ts'
import { until } from '../../support/wait.ts'
import { operation, operationRack } from './rack.ts'

const LONG_AGO = '2020-01-01T00:00:00.000Z'

/** Ends the operation as if it had failed on its machine long ago. */
function fail(rack, { metadata, status }, fault) {
  const targets = status.targets.map((target) => ({ ...target, phase: 'Failed', completedAt: LONG_AGO, ...fault }))
  return rack.setStatus('MachineOperation', metadata.name, {
    ...status,
    queuedAt: LONG_AGO,
    phase: 'Failed',
    completedAt: LONG_AGO,
    targets,
  })
}

test('installs expire unless a doubt rests on them, and --provision then wipes nothing again', async () => {
  await using rack = await operationRack()
  const { store } = rack
  const machines = (await store.list('Machine')).slice(0, 2)
  const [done, doubtful]: any[] = (await provision(store, machines)).operations
  const [manifest] = await rack.create({
    ...operation('kept', { operationKind: 'HostReplace', machineRef: 'n1' }),
    status: done.status,
  })
  await rack.setStatus('Machine', 'n1', { installed: { writtenAt: LONG_AGO, isFinished: true } })
  // In this order, so that the last to be looked at is the one that goes.
  const ended = [await fail(rack, manifest as any, {}), await fail(rack, doubtful, { code: 'already-installed' })]
  ended.push(await fail(rack, done, { phase: 'Complete' }))

  const options = { store, site: '', settings: {}, report() {}, metrics: new LoopMetrics(new Registry()) }
  await using controller = new OperationController(options as any)
  for (const resource of ended) controller.onEvent({ type: 'put', resource })
  await until('the expiry', async () => !(await store.get('MachineOperation', done.metadata.name)))

  expect(await provision(store, machines)).toMatchObject({
    operations: [],
    refusals: [{ message: 'machine "n2" turned out to be installed already' }],
  })
  expect(await store.list('MachineOperation')).toEqual(ended.slice(0, 2))
})

test('a repave has a time to live', async () => {
  await using rack = await operationRack()
  const options = { baseDir: rack.dir.path, dryRun: true, leaving: {}, follows: false, onPlan() {} }
  const repave = await repaveMachines(rack.store, { target: { names: ['n1'] } }, { image: './disk.raw' }, options)
  expect(repave.operation.spec.ttlSecondsAfterFinished).toBe(INSTALL_TTL_SECONDS)
})

test.each([{ code: 'already-installed' }, { reason: 'Restored', attempts: 1 }])(
  'the record of %j stays until an operator has decided, and a cancelled repave does not hide it',
  async (fault) => {
    await using rack = await operationRack()
    const { store } = rack
    const n1 = [(await store.get('Machine', 'n1'))!]
    const doubtful = await fail(rack, (await provision(store, n1)).operations[0] as any, fault)
    const repave = await planOperation(store, { kind: 'HostReplace', target: { names: ['n1'] } })
    const later = { reason: 'Cancelled', completedAt: new Date().toISOString() }
    const cancelled = await fail(rack, (await createOperation(store, repave.operation)) as any, later)

    expect((await provision(store, n1)).refusals).toHaveLength(1)
    expect(await isStillNeeded(store, cancelled, [])).toBe(false)
    expect(await isStillNeeded(store, doubtful, [])).toBe(true)
    await markInstalled(store, { names: ['n1'] }, { dryRun: false, warn() {} })
    expect(await isStillNeeded(store, doubtful, [])).toBe(false)
  },
)

test('an operation stays while its run goes on, whose brakes count it', async () => {
  await using rack = await operationRack()
  const [first, second]: any[] = (await provision(rack.store, await rack.store.list('Machine'))).operations
  const failed = await fail(rack, first, {})
  expect(await isStillNeeded(rack.store, failed, [failed, second])).toBe(true)
  expect(await isStillNeeded(rack.store, failed, [failed, await fail(rack, second, {})])).toBe(false)
})

test('a repave that an earlier release asked for, with no time to live, is still followed', async () => {
  await using rack = await operationRack()
  const request = { kind: 'HostReplace', target: { names: ['n1'] } } as const
  const earlier = await createOperation(rack.store, (await planOperation(rack.store, request)).operation)
  const { operation: again } = await planOperation(rack.store, { ...request, ttlMs: 1000 })
  expect(await findRepeated(rack.store, again, {})).toEqual(earlier)
})
