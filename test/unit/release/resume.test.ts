// One server takes up all the installs that the release left.
import { freePort } from '../../support/control-plane.ts'
import { addressOf, discover, probeRoutes } from '../../support/release-rack.ts'
import { recorded, resumeRelease } from '../../support/release.ts'
import { call, diskLine, fieldsOf, finishEvent, takeTicket } from '../../support/scripted-installer.ts'

const UNDISTURBED = { phase: 'Complete', stage: 'Done', attempts: 1, powerLog: [] }
let rack: Awaited<ReturnType<typeof resumeRelease>>
let routes

const fetchAs = (name, path) => call(`${rack.server.summary.serveUrl}/${path}`, { localAddress: addressOf(name) })
const finishFirstBoot = (url) => call(url, { body: finishEvent('modules-final') })

beforeAll(async () => {
  rack = await resumeRelease(await freePort())
  // The cache is not part of the recording, so the server fills it again.
  await rack.until('the disk image', async () => (await rack.ask('writing', 'layout')).status === 200)
  await rack.until('the loader', async () => (await fetchAs('netbooting', 'shim.efi')).status === 200)
  routes = await probeRoutes(rack.server, rack.tickets)
}, 180_000)
afterAll(() => rack?.[Symbol.asyncDispose]())

async function expectNoInstaller(name) {
  const answers = {}
  for (const path of ['shim.efi', 'install/ticket', 'install/files/data']) {
    answers[path] = (await fetchAs(name, path)).status
  }
  expect(answers).toEqual({ 'shim.efi': 404, 'install/ticket': 404, 'install/files/data': 404 })
  expect([401, 404]).toContain((await rack.ask(name, 'plan', diskLine('sda', 'S1'))).status)
}

test.each(Object.entries<any>(recorded('routes.json')))('the route %s is still there', (route, { status, allow }) => {
  expect(routes[route]).toEqual({ status, allow: expect.arrayContaining(allow) })
})

test('the route http /install/discovery is still there', async () => {
  expect(await discover(rack.server, '52:54:00:00:01:02')).toBe(200)
})

test.each([
  ['prepared', ['ForceOff', 'On Pxe']],
  ['netbooting', []],
])('%s installs, with the power actions %j', async (name, powerLog) => {
  await rack.until('the netboot', async () => (await rack.targetOf(name))?.stage === 'WaitingInstaller')
  await finishFirstBoot(await (await takeTicket(rack.server.summary.serveUrl, addressOf(name))).install())
  expect(await rack.ended(name)).toEqual({ ...UNDISTURBED, powerLog })
})

test.each(['inspecting', 'writing'])('%s goes on with the token that its installer holds', async (name) => {
  if (name === 'inspecting') {
    expect(fieldsOf((await rack.ask(name, 'plan', diskLine('sda', 'S1'))).text)).toMatchObject({ disk: '/dev/sda' })
  }
  const seed = (await rack.ask(name, 'config/user-data')).text + (await rack.ask(name, 'config/vendor-data')).text
  expect((await rack.ask(name, 'report', 'stage=written\n')).status).toBe(200)
  await finishFirstBoot(seed.match(/http:\/\/[^\s"']+first-boot[^\s"']+/)![0])
  expect(await rack.ended(name)).toEqual(UNDISTURBED)
})

test.each(['written', 'configuring'])('%s ends by the URL on its disk, which is not written again', async (name) => {
  const { writtenAt } = (await rack.status(name)).install
  await expectNoInstaller(name)
  await finishFirstBoot(rack.reportUrl(name))
  expect(await rack.ended(name)).toEqual(UNDISTURBED)
  expect((await rack.status(name)).install).toHaveProperty('writtenAt', writtenAt)
})

test("a netboot image's own installer finishes", async () => {
  for (const path of ['disk.img.gz', 'pxe/disable']) expect((await fetchAs('foreign', path)).status).toBe(200)
  const body = finishEvent('modules-final')
  await call(`${rack.server.summary.serveUrl}/cloudinit/log`, { localAddress: addressOf('foreign'), body })
  expect(await rack.ended('foreign')).toEqual(UNDISTURBED)
})

// Its end needs an API server: see test/system/release.test.ts.
test('joining keeps its right to initialize the cluster, and is not written again', async () => {
  await expectNoInstaller('joining')
  expect(fieldsOf((await rack.ask('joining', 'join', '')).text)).toMatchObject({ action: 'init' })
  for (const stage of ['joined', 'finished']) {
    expect((await rack.ask('joining', 'join-report', `stage=${stage}\n`)).status).toBe(200)
  }
  expect((await rack.status('joining')).install).toMatchObject({
    stage: 'Joining',
    join: { finishedAt: expect.any(String) },
  })
})

test.each([
  ['done', UNDISTURBED],
  ['failed', { ...UNDISTURBED, phase: 'Failed', stage: 'Failed' }],
])('%s stays as it ended', async (name, outcome) => {
  await expectNoInstaller(name)
  expect(await rack.ended(name)).toEqual(outcome)
})
