import { startJoinRack } from '../../support/join-rack.ts'
import { call, diskLine, finishEvent, takeTicket } from '../../support/scripted-installer.ts'

test('a server that is killed at every stage installs the machine once, in one attempt', async () => {
  await using rack = await startJoinRack({ args: ['--operation-poll-interval', '100ms'] })
  const { bmc, netboot } = await rack.addBmc()
  const manifest = rack.member('n1', {}, netboot)
  delete manifest.spec.kubernetes
  const target = async () => (await rack.store.list('MachineOperation'))[0].status!.targets![0]
  const { serveUrl } = rack.server().summary

  await rack.apply([manifest], '--provision')
  await rack.restart()
  await rack.until('the netboot', async () => (await target()).stage === 'WaitingInstaller')
  const resets = () => bmc.requests.filter(({ path }) => path.endsWith('Reset')).length
  const resetsBefore = resets()
  await rack.restart()
  const { ask, install } = await takeTicket(serveUrl, rack.addresses.get('n1'))
  await rack.restart()
  await ask('plan', diskLine('sda', 'S1'))
  await rack.restart()
  const reportUrl = await install()
  await rack.restart()
  expect((await call(`${serveUrl}/install/ticket`, { localAddress: rack.addresses.get('n1') })).status).toBe(404)
  await call(reportUrl, { body: finishEvent('modules-final') })
  await rack.restart()

  await rack.until('the end', async () => (await target()).phase === 'Complete')
  expect([resetsBefore > 0, resets(), (await target()).attempts]).toEqual([true, resetsBefore, 1])
  expect((await rack.status('n1')).phase).toBe('Provisioned')
}, 180_000)
