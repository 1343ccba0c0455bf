// Clients that others wrote drive the emulator, so that it is not only our own reading of Redfish.
import { fileURLToPath } from 'node:url'
import { BMC_LOGIN, startBmc } from '../support/bmc.ts'
import { run } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'

const SUSHY_SCRIPT = fileURLToPath(new URL('../fixtures/drive-with-sushy.py', import.meta.url))
/** Without the caller's proxy and CA settings, which Python's requests would prefer to its arguments. */
const env = { PATH: '/usr/bin:/bin' }

function redfishtool(bmc: { port: number }, auth: string, args: string[], password = BMC_LOGIN.password) {
  const login = ['-r', `127.0.0.1:${bmc.port}`, '-S', 'Always', '-A', auth, '-u', BMC_LOGIN.username, '-p', password]
  return run('redfishtool', [...login, 'Systems', '--One', ...args], { env })
}

describe.each([
  { auth: 'Session', header: 'x-auth-token' },
  { auth: 'Basic', header: 'authorization' },
])('redfishtool with a $auth login', ({ auth, header }) => {
  test('powers off, sets a boot override and powers on', async () => {
    await using bmc = await startBmc({ on: true })
    const succeed = async (...args: string[]) => {
      const result = await redfishtool(bmc, auth, args)
      expect(result).toMatchObject({ status: 0 })
      return result.stdout
    }
    await succeed('reset', 'ForceOff')
    await succeed('setBootOverride', 'Once', 'Pxe')
    expect(JSON.parse(await succeed('get'))).toMatchObject({
      PowerState: 'Off',
      Boot: { BootSourceOverrideTarget: 'Pxe', BootSourceOverrideEnabled: 'Once' },
    })
    await succeed('reset', 'On')
    expect(JSON.parse(await succeed('get')).PowerState).toBe('On')
    expect(bmc.state.powerLog).toEqual(['ForceOff', 'On Pxe'])
    expect(bmc.requests.find(({ method }) => method === 'PATCH')?.headers).toHaveProperty(header)
    expect(bmc.state.sessions.size).toBe(0)
  })

  test('is refused with a wrong password', async () => {
    await using bmc = await startBmc({ on: true })
    const { status, stderr } = await redfishtool(bmc, auth, ['reset', 'ForceOff'], 'wrong')
    expect(status).not.toBe(0)
    expect(stderr).toMatch('401')
    expect(bmc.state.powerLog).toEqual([])
  })
})

test('sushy netboots the emulated server, fills its CD drive and reads its hardware', async () => {
  const image = 'http://192.0.2.1/boot.iso'
  await using bmc = await startBmc({ on: true, behaviours: ['media-never-fetched'] })
  await using files = await tempDir({ 'ca.pem': bmc.ca })
  const result = await run('/usr/bin/python3', [SUSHY_SCRIPT, bmc.url, files.join('ca.pem'), image], {
    env: { ...env, BMC_USERNAME: BMC_LOGIN.username, BMC_PASSWORD: BMC_LOGIN.password },
  })
  expect(result).toEqual({ status: 0, stdout: expect.any(String), stderr: '' })
  expect(JSON.parse(result.stdout)).toEqual({
    images: [image, null],
    power: 'On',
    serial: 'EMU0001',
    macs: ['52:54:00:00:00:01', '52:54:00:00:00:02'],
    driveBytes: [480e9],
    firmware: '1.00',
  })
  expect(bmc.state.powerLog).toEqual(['ForceOff', 'On Pxe'])
  expect(bmc.state.sessions.size).toBe(0)
})

test.each([
  ['Immediate', ['raid']],
  ['OnReset', ['raid', 'raid-on-reset', 'bios-http-dev']],
])('sushy sets BIOS attributes and Secure Boot, and makes a volume: %s', async (time, behaviours) => {
  const drives = ['A', 'B'].map((serial) => ({ serial, bytes: 480e9 }))
  await using bmc = await startBmc({ behaviours, description: { drives } })
  await using files = await tempDir({ 'ca.pem': bmc.ca })
  const script = SUSHY_SCRIPT.replace('drive-with', 'configure-with')
  const result = await run('/usr/bin/python3', [script, bmc.url, files.join('ca.pem'), time], {
    env: { ...env, BMC_USERNAME: BMC_LOGIN.username, BMC_PASSWORD: BMC_LOGIN.password },
  })
  expect(result).toMatchObject({ status: 0, stderr: '' })
  expect(JSON.parse(result.stdout)).toEqual({ quietBoot: true, secureBoot: 'Enabled', volumes: ['boot'] })
})
