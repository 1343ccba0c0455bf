import { startBmc } from '../../support/bmc.ts'
import { startServePxe } from '../../support/serve.ts'
import { operation, operationRack, SITE } from './rack.ts'

test('create --wait follows a real server, and a failure names the machine and its cause', async () => {
  await using n1 = await startBmc({ on: true })
  await using rack = await operationRack({ n1 })
  await using _server = await startServePxe({ stateDir: rack.stateDir })
  const rebooted = await rack.cli('operation create reboot n1 --name one --grace 30s --wait')
  expect(rebooted).toMatchObject({ status: 0, stdout: 'operation/one complete\n' })
  expect(rebooted.stderr).not.toContain('warning')
  expect(n1.state.powerLog).toEqual(['GracefulShutdown', 'On None'])

  const off = await rack.cli('operation create power-off -l rack=a --site= --name two --yes --wait --json')
  expect([off.status, JSON.parse(off.stdout).status.phase]).toEqual([1, 'Failed'])
  expect(off.stderr).toMatch(/failed on 1 of 2 machines:\n {2}n2: UnsupportedTarget: .*no BMC/)
  expect((await rack.cli('operation get two')).stdout).toMatch(/1\/2 done, 1 failed.*\nn1 +Complete.*\nn2 +Failed/s)
  expect((await rack.cli('operation list')).stdout).toMatch(/\none +HostReboot +Complete.*\ntwo +HostPowerOff +Failed/)
  expect((await rack.cli('operation wait one')).status).toBe(0)
  expect((await rack.cli('machine wait n1 --for idle')).status).toBe(0)
  expect((await rack.cli('machine wait n2 --for idle')).stderr).toContain('n2: operation "two" failed')
})

test('create stores nothing on bad input, without confirmation, or in a dry run', async () => {
  await using rack = await operationRack()
  for (const [line, fault] of [
    ['reboot', 'name a machine'],
    ['reboot n9', 'no machine "n9"'],
    ['reboot n1 --site lab', 'matches nothing in site "lab"'],
    ['reboot -l rack=a --yes', 'several sites'],
    ['reboot -l rack=a --site lab', 'refusing to reboot machine n3'],
    ['reboot n1 --name Bad', '--name: "Bad"'],
    ['reboot n1 --grace 5', '--grace: "5"'],
    ['reboot n1 --timeout 5s', 'needs --wait'],
    ['reboot n1 --wait --ttl 0', 'at least 5s'],
  ]) {
    expect(await rack.cli(`operation create ${line}`)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(fault),
    })
  }
  const { stdout } = await rack.cli('operation create power-on -l rack=a --site lab --ttl 1h --dry-run --json')
  expect(JSON.parse(stdout).spec).toEqual({
    operationKind: 'HostPowerOn',
    machineSelector: { matchLabels: { rack: 'a', [SITE]: 'lab' } },
    ttlSecondsAfterFinished: 3600,
  })
  expect(await rack.store.list('MachineOperation')).toEqual([])
})

test('wait says that no server runs and who is not done; delete asks before it cancels half-way', async () => {
  await using rack = await operationRack()
  await rack.create(operation('op', { machineRef: 'n3' }))
  const targets = [{ machineRef: 'n3', phase: 'InProgress', stage: 'WaitingOff', attempts: 1 }]
  await rack.setStatus('MachineOperation', 'op', { phase: 'InProgress', targets })
  const waited = await rack.cli('operation wait op --timeout 200ms')
  expect(waited.status).toBe(3)
  expect(waited.stderr).toMatch(/no server is running for site "lab".*n3: WaitingOff/s)
  expect((await rack.cli('operation list --site= --json')).stdout).toBe('[]\n')
  expect((await rack.cli('operation delete op')).status).toBe(2)
  expect((await rack.cli('operation delete op --dry-run')).stdout).toBe('operation/op cancelled (dry run)\n')
  expect((await rack.cli('operation delete op --yes')).stderr).toContain('may be left on or off: n3')
  expect((await rack.cli('operation get op')).stderr).toContain('there is no operation "op"')
})

test('machine wait asks the BMCs for the power, and exits 0, 1, 2 or 3', async () => {
  await using n1 = await startBmc({ on: true })
  await using n2 = await startBmc()
  await using rack = await operationRack({ n1, n2 })
  const late = await rack.cli('machine wait n1 n2 --for power=On --timeout 4s --json')
  expect([late.status, JSON.parse(late.stdout).map(({ outcome }) => outcome)]).toEqual([3, ['met', 'waiting']])
  expect(late.stderr).toMatch(/1 of 2 machines short of power=On:\n {2}n2: .*still Off/)
  expect([n1.state.sessions.size, n2.state.sessions.size]).toEqual([0, 0])
  expect(await rack.cli('machine wait n2 --for power=off')).toMatchObject({ status: 0, stderr: '' })
  expect(await rack.cli('machine wait n3 --for power=On')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('no BMC'),
  })
  expect((await rack.cli('machine wait n1 --for ready')).status).toBe(2)
})
