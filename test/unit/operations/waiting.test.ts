import { TimeoutError } from '../../../src/common/errors.ts'
import { parseGoal } from '../../../src/operations/machine-goal.ts'
import { waitForMachines } from '../../../src/operations/machine-wait.ts'
import { waitForOperation } from '../../../src/operations/wait.ts'
import { operation, operationRack } from './rack.ts'

/** Makes `change` once the wait has seen the present state. Without one, the time is up from the start. */
function optionsFor(change?: () => Promise<unknown>) {
  let changing
  const signal = change ? AbortSignal.timeout(10_000) : AbortSignal.abort(new TimeoutError('timed-out', 'late'))
  return { signal, warn() {}, onProgress: () => void (changing ??= change?.()) }
}

async function waitFor({ store }, names: string, goal: string, change?) {
  const standings = await waitForMachines(store, { names: names.split(' ') }, parseGoal(goal), optionsFor(change))
  return standings.map(({ name, outcome }) => `${name} ${outcome}`).join(', ')
}

const remover =
  ({ store }, kind, name) =>
  async () =>
    store.commit([{ action: 'delete', resource: await store.get(kind, name) }])

test('a phase is awaited, and one failed machine ends the wait at once', async () => {
  await using rack = await operationRack()
  const enter = (name, phase) => () => rack.setStatus('Machine', name, { phase })
  expect(await waitFor(rack, 'n1', 'phase=ready', enter('n1', 'Ready'))).toBe('n1 met')
  expect(await waitFor(rack, 'n1 n2 n3', 'phase=Ready', enter('n2', 'Failed'))).toBe('n1 met, n2 failed, n3 waiting')
  expect(await waitFor(rack, 'n2', 'phase=Failed')).toBe('n2 met')
})

test('a condition must be there with the status asked for, True by default', async () => {
  await using rack = await operationRack()
  await rack.setStatus('Machine', 'n1', { conditions: [{ type: 'Joined', status: 'False', reason: 'Pending' }] })
  expect(await waitFor(rack, 'n1', 'condition=Joined')).toBe('n1 waiting')
  expect(await waitFor(rack, 'n1 n2', 'condition=Joined=False')).toBe('n1 met, n2 waiting')
})

test('a deletion meets "delete", also an earlier one, and fails any other wait', async () => {
  await using rack = await operationRack()
  expect(await waitFor(rack, 'n1', 'delete')).toBe('n1 waiting')
  expect(await waitFor(rack, 'n1 n9', 'delete', remover(rack, 'Machine', 'n1'))).toBe('n1 met, n9 met')
  expect(await waitFor(rack, 'n2', 'phase=Ready', remover(rack, 'Machine', 'n2'))).toBe('n2 failed')
})

test('idle counts operations that no server has seen, and goes by the last result on each machine', async () => {
  await using rack = await operationRack()
  const report = (name, phase, phases) => () => {
    const completedAt = new Date().toISOString()
    const targets = Object.entries(phases).map(([machineRef, phase]) => ({ machineRef, phase, completedAt }))
    return rack.setStatus('MachineOperation', name, { phase, targets })
  }
  await rack.create(operation('z', { machineSelector: { matchLabels: { rack: 'a' } } }))
  expect(await waitFor(rack, 'n1 n3', 'idle')).toBe('n1 waiting, n3 met')
  await report('z', 'InProgress', { n1: 'Failed', n2: 'InProgress' })()
  const end = report('z', 'Failed', { n1: 'Failed', n2: 'Complete' })
  expect(await waitFor(rack, 'n1 n2', 'idle', end)).toBe('n1 failed, n2 met')
  await rack.create(operation('a', { machineRef: 'n1' }))
  expect(await waitFor(rack, 'n1', 'idle', report('a', 'Complete', { n1: 'Complete' }))).toBe('n1 met')
})

test('waiting for an operation fails when it is deleted', async () => {
  await using rack = await operationRack()
  const [stored]: any[] = await rack.create(operation('op', { machineRef: 'n1' }))
  const waiting = waitForOperation(rack.store, stored, optionsFor(remover(rack, 'MachineOperation', 'op')))
  await expect(waiting).rejects.toMatchObject({ code: 'cancelled' })
})
