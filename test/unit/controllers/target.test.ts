import { StatusWriter } from '../../../src/controllers/operations/status-writer.ts'
import { TargetRun } from '../../../src/controllers/operations/target.ts'
import { openStore } from '../../../src/store/open.ts'
import { tempDir } from '../../support/files.ts'
import { machine } from '../../support/machines.ts'

test('an error that nobody foresaw costs an attempt, and is given as the cause', async () => {
  await using dir = await tempDir({})
  await using store = await openStore({ stateDir: dir.join('state') })
  const [n1] = await store.commit([{ action: 'create', resource: machine('n1', { mac: '52:54:00:00:00:01' }) }])
  const target = { machineRef: 'n1', machineUid: n1.metadata.uid, phase: 'InProgress', attempts: 1 }
  const resource = {
    kind: 'MachineOperation',
    metadata: { name: 'op' },
    spec: { operationKind: 'HostReplace', machineRef: 'n1' },
    status: { phase: 'InProgress', targets: [target] },
  }
  const [operation] = await store.commit([{ action: 'create', resource }])
  const context = {
    store,
    site: '',
    settings: { maxAttempts: 1, powerActionTimeoutMs: 60_000 },
    procedures: { HostReplace: { stages: [{ name: 'Preparing', run: () => Promise.reject(new Error('disk full')) }] } },
    writer: new StatusWriter(store, () => {}),
    report() {},
  }
  await new TargetRun(context, operation, target).reconcile(new AbortController().signal)
  expect((await store.get('MachineOperation', 'op')).status.targets).toMatchObject([
    { phase: 'Failed', message: expect.stringContaining('disk full') },
  ])
})
