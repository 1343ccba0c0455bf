import { modify } from '../../../src/store/modify.ts'
import { openStore } from '../../../src/store/open.ts'
import { switchOnlyHost } from '../../../src/lab/redfish/state.ts'
import { BMC_SECRET, bmcSpec, startBmc } from '../../support/bmc.ts'
import { tempDir } from '../../support/files.ts'
import { machine } from '../../support/machines.ts'
import { startServePxe } from '../../support/serve.ts'
import { until } from '../../support/wait.ts'

const QUICK = ['--operation-poll-interval', '50ms']

/** A store with one machine, n1, n2..., for each BMC given, all labelled rack=a. */
async function rackOf(bmcs, labels = {}) {
  const dir = await tempDir()
  const store = await openStore({ stateDir: dir.path })
  const create = (resources) => store.commit(resources.map((resource) => ({ action: 'create', resource })))
  const machines = bmcs.map((bmc, index) =>
    machine(
      `n${index + 1}`,
      { mac: `52:54:00:00:00:1${index}` },
      { redfish: bmc && bmcSpec(bmc) },
      { labels: { rack: 'a', ...labels } },
    ),
  )
  await create([BMC_SECRET, ...machines])
  const statusOf = async (name) => (await store.get('MachineOperation', name))?.status
  const status = async (name, isWanted) => {
    let last
    await until(
      () => `operation ${name}, last seen as ${JSON.stringify(last)}`,
      async () => (last = await statusOf(name)) && isWanted(last),
    )
    return last
  }
  return {
    store,
    statusOf,
    status,
    serve: (...args) => startServePxe({ stateDir: dir.path, args: [...QUICK, ...args] }),
    request: (name, operationKind, spec = { machineSelector: { matchLabels: { rack: 'a' } } }) =>
      create([
        {
          apiVersion: 'metalman.dev/v1alpha1',
          kind: 'MachineOperation',
          metadata: { name },
          spec: { operationKind, ...spec },
        },
      ]),
    finished: (name) => status(name, ({ completedAt }) => completedAt),
    async [Symbol.asyncDispose]() {
      await store[Symbol.asyncDispose]()
      await dir[Symbol.asyncDispose]()
    },
  }
}

test('operations on one machine run in the order of their creation, and leave no session or override', async () => {
  await using bmc = await startBmc({ on: true, powerDelayMs: 100 })
  Object.assign(bmc.state.boot, { BootSourceOverrideTarget: 'Pxe', BootSourceOverrideEnabled: 'Continuous' })
  await using rack = await rackOf([bmc])
  await rack.request('c', 'HostReboot')
  await rack.request('b', 'HostPowerOff', { machineRef: 'n1', parameters: { gracePeriod: '10s' } })
  await rack.request('a', 'HostPowerOn')
  await using _server = await rack.serve()
  expect(await rack.finished('a')).toMatchObject({
    phase: 'Complete',
    conditions: [{ type: 'Completed', status: 'True', reason: 'Succeeded' }],
    targets: [{ machineRef: 'n1', phase: 'Complete', attempts: 1 }],
  })
  expect(bmc.state.powerLog).toEqual(['ForceOff', 'On None', 'GracefulShutdown', 'On None'])
  expect(bmc.state.sessions.size).toBe(0)
})

test.each([
  ['ForceOff', 'forceOff'],
  ['On', 'powerOn'],
])('a server killed as the BMC carries out %s resumes with no second power cycle', async (_request, method) => {
  const host = switchOnlyHost(true)
  const act = host[method]
  let first
  host[method] = async () => {
    await act()
    await first.stop('SIGKILL')
  }
  await using bmc = await startBmc({ host })
  await using rack = await rackOf([bmc])
  await using killed = (first = await rack.serve())
  await rack.request('reboot', 'HostReboot')
  await killed.exited
  expect((await rack.statusOf('reboot')).phase).toBe('InProgress')
  await using _second = await rack.serve()
  expect((await rack.finished('reboot')).phase).toBe('Complete')
  expect(bmc.state.powerLog).toEqual(['ForceOff', 'On None'])
})

test('each machine fails for its own reason, and none stops the others', async () => {
  await using stuck = await startBmc({ behaviours: ['ignores-power'] })
  await using locked = await startBmc({ credentials: { username: 'admin', password: 'another' } })
  await using healthy = await startBmc()
  await using rack = await rackOf([stuck, locked, undefined, healthy])
  await using _server = await rack.serve('--operation-power-action-timeout', '2s', '--operation-max-attempts', '2')
  await rack.request('on', 'HostPowerOn')
  expect(await rack.finished('on')).toMatchObject({
    phase: 'Failed',
    message: '1 of 4 done, 3 failed (n1, n2, n3)',
    conditions: [{ status: 'False', reason: 'TargetFailed' }],
    targets: [
      { reason: 'TimedOut', attempts: 2, stage: 'WaitingOn', message: expect.stringContaining('still Off') },
      { reason: 'ExecutionFailed', attempts: 1 },
      { reason: 'UnsupportedTarget' },
      { phase: 'Complete' },
    ],
  })
  expect([locked.state.failedLogins, stuck.state.sessions.size]).toEqual([1, 0])
})

test('machines that share a BMC take turns, and the bound on concurrency holds', async () => {
  await using shared = await startBmc({ behaviours: ['ignores-power'] })
  await using second = await startBmc({ behaviours: ['ignores-power'] })
  await using third = await startBmc()
  await using rack = await rackOf([shared, { url: shared.url.replace('https', 'redfish') }, second, third])
  await using _server = await rack.serve('--operation-max-concurrent-machines', '2')
  await rack.request('on', 'HostPowerOn')
  const { targets } = await rack.status(
    'on',
    (status) => status.targets.filter(({ stage }) => stage === 'WaitingOn').length === 2,
  )
  expect(targets.map(({ phase }) => phase)).toEqual(['InProgress', 'Pending', 'InProgress', 'Pending'])
  expect(third.requests).toEqual([])
})

test('deleting an operation stops it, closes its session and lets the next one run', async () => {
  await using bmc = await startBmc({ behaviours: ['ignores-power'] })
  await using rack = await rackOf([bmc])
  await using _server = await rack.serve()
  await rack.request('on', 'HostPowerOn')
  await rack.request('off', 'HostPowerOff')
  await rack.status('on', ({ targets }) => targets[0].stage === 'WaitingOn')
  expect(await rack.status('off', ({ message }) => message)).toMatchObject({
    phase: 'Pending',
    message: '0 of 1 done; waiting for operation "on"',
  })
  await rack.store.commit([{ action: 'delete', resource: await rack.store.get('MachineOperation', 'on') }])
  expect((await rack.finished('off')).phase).toBe('Complete')
  await until('the sessions to close', () => bmc.state.sessions.size === 0)
})

test("another site's machines are left alone, also one that moves away while it waits", async () => {
  const east = { 'metalman.dev/site': 'east' }
  await using slow = await startBmc({ behaviours: ['ignores-power'] })
  await using moved = await startBmc()
  await using rack = await rackOf([slow, moved], east)
  await rack.request('unpinned', 'HostPowerOn')
  await rack.request('pinned', 'HostPowerOn', { machineSelector: { matchLabels: east } })
  await rack.request('missing', 'HostPowerOn', { machineRef: 'n9' })
  await using _siteless = await rack.serve()
  expect((await rack.finished('unpinned')).conditions[0].reason).toBe('NoMatchingOwnedMachines')
  expect((await rack.finished('missing')).conditions[0].reason).toBe('MachineNotFound')
  expect([await rack.statusOf('pinned'), slow.requests]).toEqual([undefined, []])

  await using _east = await rack.serve('--site', 'east', '--operation-max-concurrent-machines', '1')
  await rack.status('pinned', ({ targets }) => targets[0].stage === 'WaitingOn')
  await modify(rack.store, { kind: 'Machine', key: 'n2', part: 'spec' }, ({ metadata }) => delete metadata.labels)
  await slow.state.host.powerOn('None')
  expect((await rack.finished('pinned')).targets).toMatchObject([
    { phase: 'Complete' },
    { reason: 'TargetNoLongerOwned' },
  ])
  expect(moved.requests).toEqual([])
})

test('a finished operation is removed after its time to live, and one without is kept', async () => {
  await using bmc = await startBmc()
  await using rack = await rackOf([bmc])
  await using _server = await rack.serve()
  await rack.request('kept', 'HostPowerOn')
  await rack.request('brief', 'HostPowerOn', { machineRef: 'n1', ttlSecondsAfterFinished: 1 })
  await until('its removal', async () => !(await rack.store.get('MachineOperation', 'brief')))
  expect((await rack.statusOf('kept')).phase).toBe('Complete')
})
