// The real ipmitool against OpenIPMI's ipmi_sim.
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { ipmiBmc } from '../../src/bmc/ipmi/bmc.ts'
import { startBmc } from '../support/bmc.ts'
import { metalmanIn } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
import { freeUdpPort, PASSWORD, silentPort, startIpmiSim } from '../support/ipmi-sim.ts'

/** Machine n1 with its BMC on the port, and the command line to drive it. */
async function rack(port: number, password = PASSWORD) {
  const dir = await tempDir()
  const metalman = metalmanIn(dir.join('state'))
  const bmc = ['--bmc', `ipmi://127.0.0.1:${port}`, '--bmc-username', 'admin', '--bmc-password-stdin']
  const created = await metalman(['machine', 'create', 'n1', '--mac', '52:54:00:00:00:01', ...bmc], { input: password })
  expect(created).toMatchObject({ status: 0 })
  const machine = (words: string, options = {}) => metalman(['machine', ...words.split(' ')], options)
  async function json(words: string) {
    const result = await machine(`${words} --json`)
    expect(result).toMatchObject({ status: 0 })
    return JSON.parse(result.stdout)
  }
  return { machine, json, [Symbol.asyncDispose]: dir[Symbol.asyncDispose] }
}

function driver(port: number, overrides = {}) {
  const connection = { label: 'BMC of n1', username: 'admin', password: PASSWORD, warn: () => {} }
  return ipmiBmc({ host: '127.0.0.1', port }, { ...connection, signal: new AbortController().signal, ...overrides })
}

/** Passes datagrams on to the simulator and records the RMCP+ payload type of each. */
async function relayTo(port: number, onRequest = (_type: number) => {}) {
  const front = await silentPort()
  const back = createSocket('udp4')
  const types: number[] = []
  let clientPort = 0
  front.socket.on('message', (packet, from) => {
    clientPort = from.port
    if (packet[4] === 6) {
      types.push(packet[5]! & 0x3f)
      onRequest(types.at(-1)!)
    }
    back.send(packet, port, '127.0.0.1')
  })
  back.on('message', (packet) => front.socket.send(packet, clientPort, '127.0.0.1'))
  return {
    port: front.port,
    count: (type: number) => types.filter((seen) => seen === type).length,
    async [Symbol.asyncDispose]() {
      back.close()
      await front[Symbol.asyncDispose]()
    },
  }
}
const [IN_SESSION, OPEN_SESSION, LOGIN] = [0x00, 0x10, 0x12]

/** This process's running ipmitool. */
async function ipmitoolPid() {
  const children = (await readFile(`/proc/self/task/${process.pid}/children`, 'utf8')).trim().split(' ')
  for (const pid of children) if ((await readFile(`/proc/${pid}/comm`, 'utf8')) === 'ipmitool\n') return pid
  throw new Error('no ipmitool is running')
}

describe('the command line', () => {
  test('powers on, cycles and powers off, and asks nothing of a machine that is on already', async () => {
    await using sim = await startIpmiSim()
    await using cli = await rack(sim.port)
    expect(await cli.json('power n1 status')).toMatchObject({ name: 'n1', power: 'Off' })
    expect(await cli.json('power n1 on')).toMatchObject({ power: 'On' })
    expect(await cli.json('power n1 on')).toMatchObject({ power: 'On' })
    expect(await cli.json('power n1 cycle --force')).toMatchObject({ power: 'On' })
    expect(await cli.json('power n1 off --force')).toMatchObject({ power: 'Off' })
    expect(await sim.actions()).toEqual(['power 1', 'power 0', 'power 1', 'power 0'])
  })

  test.each([
    ['leaves the power to a system that shuts down', false, ['shutdown 1']],
    ['cuts the power of a system that ignores it', true, ['shutdown 1', 'power 0']],
  ])('a graceful shutdown %s', async (_title, ignoresShutdown, actions) => {
    await using sim = await startIpmiSim({ on: true, ignoresShutdown })
    await using cli = await rack(sim.port)
    expect(await cli.json('power n1 off --grace 2s')).toMatchObject({ power: 'Off' })
    expect(await sim.actions()).toEqual(actions)
  })

  test('sets each boot device that IPMI has, and advises on HTTP boot', async () => {
    await using sim = await startIpmiSim()
    await using cli = await rack(sim.port)
    for (const device of ['pxe', 'disk', 'none']) {
      expect(await cli.json(`boot-device n1 ${device}`)).toMatchObject({ device })
    }
    const http = await cli.machine('boot-device n1 http')
    expect(http).toMatchObject({ status: 1, stderr: expect.stringContaining('boot from pxe') })
    expect(await sim.actions()).toEqual(['boot pxe', 'boot default', 'boot none'])
  })

  test('says that persistence is unconfirmed where the BMC reports no flags', async () => {
    await using sim = await startIpmiSim()
    await using cli = await rack(sim.port)
    const result = await cli.machine('boot-device n1 disk --persistent')
    expect(result.status).toBe(0)
    expect(result.stdout + result.stderr).toContain('not that the override is persistent')
  })

  test('inspects the FRU, the firmware and the GUID', async () => {
    await using sim = await startIpmiSim()
    await using cli = await rack(sim.port)
    const hardware = await cli.json('inspect n1')
    expect(hardware).toMatchObject({
      manufacturer: 'Acme',
      model: 'Rack 100: Gen2',
      serial: 'SN-0042',
      uuid: '89abcdef-1098-4a76-a532-109876543210',
      power: 'Off',
      firmware: { bmc: '9.08' },
      notes: [expect.stringContaining('no NICs, drives')],
    })
    expect(hardware.sku).toBeUndefined()
  })

  test('tries a wrong password once, and does not print it', async () => {
    await using sim = await startIpmiSim()
    await using relay = await relayTo(sim.port)
    await using cli = await rack(relay.port, 'not-the-one')
    const result = await cli.machine('power n1 on')
    expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(/refused user "admin".*HMAC is invalid/) })
    expect(result.stdout + result.stderr).not.toContain('not-the-one')
    expect(relay.count(LOGIN)).toBe(1)
    expect(await sim.actions()).toEqual([])
  })

  test('names a BMC where nothing listens', async () => {
    await using cli = await rack(await freeUdpPort())
    const result = await cli.machine('power n1 status')
    expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(/n1.* does not answer IPMI/) })
  })

  test('names a missing ipmitool with the remedy', async () => {
    await using empty = await tempDir()
    await using cli = await rack(await freeUdpPort())
    const result = await cli.machine('power n1 status', { env: { PATH: empty.path } })
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('apt-get install ipmitool') })
  })
})

describe('the driver', () => {
  test('falls back from cipher suite 17, which ipmi_sim lacks, and remembers', async () => {
    await using sim = await startIpmiSim()
    await using relay = await relayTo(sim.port)
    await using bmc = driver(relay.port)
    expect([await bmc.powerState(), await bmc.powerState()]).toEqual(['Off', 'Off'])
    expect([relay.count(OPEN_SESSION), relay.count(LOGIN)]).toEqual([3, 2])
  })

  test.each([{ password: 'wrong' }, { username: 'nobody' }])('calls at once share one try of %j', async (login) => {
    await using sim = await startIpmiSim()
    await using relay = await relayTo(sim.port)
    await using bmc = driver(relay.port, login)
    const results = await Promise.allSettled([bmc.powerState(), bmc.inspect(), bmc.requestPower('on')])
    expect(results.map((result: any) => result.reason?.code)).toEqual(Array(3).fill('bmc-unauthorized'))
    expect(relay.count(LOGIN)).toBe(1)
  })

  test('works for an operator whose name looks like an option', async () => {
    await using sim = await startIpmiSim()
    await using bmc = driver(sim.port, { username: '-Poperator' })
    await bmc.setBootDevice({ device: 'pxe', persistent: false })
    await bmc.requestPower('on')
    expect(await sim.actions()).toEqual(['boot pxe', 'power 1'])
  })

  test('inspects a BMC without FRU data, with a note', async () => {
    await using sim = await startIpmiSim({ hasFru: false })
    await using bmc = driver(sim.port)
    const { firmware, notes } = await bmc.inspect()
    expect(firmware.bmc).toBe('9.08')
    expect(notes[1]).toMatch(/no FRU data.*Device not present/)
  })

  test("keeps the password out of the child's arguments, and leaves no child after an abort", async () => {
    await using silent = await silentPort()
    const abort = new AbortController()
    await using bmc = driver(silent.port, { signal: abort.signal })
    const outcome = bmc.powerState().catch((error) => error)
    await once(silent.socket, 'message')
    const pid = await ipmitoolPid()
    const args = (await readFile(`/proc/${pid}/cmdline`, 'utf8')).split('\0')
    // ipmitool overwrites the value of -P once it runs, so the option itself must be absent too.
    expect(args).toContain('-E')
    expect(args).not.toContain('-P')
    expect(args.join(' ')).not.toContain('s3cret')
    abort.abort(new Error('stopped'))
    expect(await outcome).toBe(abort.signal.reason)
    expect(existsSync(`/proc/${pid}`)).toBe(false)
  })

  test('closes its session when aborted in the middle of it', async () => {
    await using sim = await startIpmiSim()
    const abort = new AbortController()
    await using relay = await relayTo(sim.port, () => {
      if (relay.count(IN_SESSION) === 2) abort.abort(new Error('stopped'))
    })
    await using bmc = driver(relay.port, { signal: abort.signal })
    await expect(bmc.powerState()).rejects.toThrow('stopped')
    // The one left is that of the question itself.
    expect((await sim.ipmitool('session', 'info', 'active')).stdout).toMatch(/active sessions +: 1\n/)
  })
})

test('a scan finds and reads a BMC that speaks only IPMI', async () => {
  await using _sim = await startIpmiSim({ fixedPort: 623 })
  await using dir = await tempDir()
  await using web = await startBmc({ tls: undefined })
  const line = `machine scan 127.0.0.1 --port ${web.port} --bmc-username admin --bmc-password-stdin --json`
  const { stdout } = await metalmanIn(dir.path)(line.split(' '), { input: PASSWORD })
  expect(JSON.parse(stdout)).toMatchObject([{ url: 'ipmi://127.0.0.1', manufacturer: 'Acme', serial: 'SN-0042' }])
})
