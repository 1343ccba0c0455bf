// The real ipmitool against ipmi_sim, and the real ssh against a stand-in for a BMC.
import { once } from 'node:events'
import { createServer, type Socket } from 'node:net'
import { packagePath } from '../../src/common/package-files.ts'
import { BMC_LOGIN } from '../support/bmc.ts'
import { BIN, cleanEnvironment, metalmanIn } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
import { ended, startFleet } from '../support/fleet.ts'
import { PASSWORD, startIpmiSim } from '../support/ipmi-sim.ts'
import { start } from '../support/process.ts'
import { until } from '../support/wait.ts'

/** A simulated BMC, whose server's serial port the test plays. */
async function simWithSerialPort() {
  const port = { typed: '', sockets: [] as Socket[] }
  const server = createServer((socket) => {
    port.sockets.push(socket.on('error', () => {}).on('data', (keys) => (port.typed += keys)))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const sim = await startIpmiSim({ serialPort: (server.address() as { port: number }).port })
  return {
    url: `ipmi://127.0.0.1:${sim.port}`,
    typed: () => port.typed,
    /** Again and again, since what nobody listens to is lost. */
    printUntil: (text: string, isSeen: () => unknown) =>
      until(text, () => (port.sockets.at(-1)?.write(text), isSeen()), 60_000, 500),
    async [Symbol.asyncDispose]() {
      await sim[Symbol.asyncDispose]()
      server.close()
    },
  }
}

/** On a terminal, by util-linux's `script`. */
function openConsole(stateDir: string, flags = '') {
  const command = `'${process.execPath}' '${BIN}' machine console n1 ${flags}`
  return start('script', ['-qefc', command, '/dev/null'], { env: cleanEnvironment(stateDir), stdio: 'pipe' })
}

test('serial over LAN carries output and keys, is held by one session, and is freed by Ctrl-]', async () => {
  await using sim = await simWithSerialPort()
  await using dir = await tempDir()
  const metalman = metalmanIn(dir.path)
  const login = ['--bmc', sim.url, '--bmc-username', 'admin', '--bmc-password-stdin']
  await metalman(['machine', 'create', 'n1', '--mac', '52:54:00:00:00:01', ...login], { input: PASSWORD })

  await using first = openConsole(dir.path)
  await sim.printUntil('login: ', () => first.output().includes('login: '))
  first.stdin.write('root\r~.\x03')
  await until('the keys', () => sim.typed() === 'root\r~.\x03')
  expect(await metalman(['machine', 'console', 'n1'])).toMatchObject(ended(1, /another session[^]*--take-over/))

  await using second = openConsole(dir.path, '--take-over')
  await sim.printUntil('second', () => second.output().includes('second'))
  second.stdin.write('\x1d')
  expect((await second.exited).status).toBe(0)
  await using third = openConsole(dir.path)
  await sim.printUntil('third', () => third.output().includes('third'))
}, 180_000)

test('the server records the console, and explain shows it for a machine that had no network', async () => {
  await using sim = await simWithSerialPort()
  await using fleet = await startFleet({ size: 1, args: ['--record-consoles'] })
  const login = ['--bmc', sim.url, '--bmc-username', 'admin', '--bmc-password-stdin']
  const system = ['--image', fleet.dir.join('disk.raw'), '--netboot-image', `dir:${fleet.dir.join('boot')}`]
  const create = ['machine', 'create', 'n1', '--mac', '52:54:00:00:00:01', ...login, ...system, '--provision']
  await metalmanIn(fleet.stateDir)(create, { input: PASSWORD })
  await fleet.stage('n1', 'WaitingInstaller')
  const recorded = async () => (await fleet.store().list('Timeline'))[0]?.spec.logs?.console?.text

  await sim.printUntil('\x1b[1mDIMM A1 has failed\r\n', async () => (await recorded())?.includes('DIMM'))

  expect((await fleet.metalman('machine explain n1')).stdout).toMatch(/its console, until[^]*\n  DIMM A1 has failed\n/)
  expect((await fleet.json('machine console n1 --recorded')).log).toContain('\nDIMM A1 has failed\n')
}, 180_000)

test('a BMC that describes a console over SSH is logged in to, and given its entry command', async () => {
  const env = { BMC_PASSWORD: BMC_LOGIN.password }
  await using sshd = start('/usr/bin/python3', [packagePath('test', 'fixtures', 'bmc-ssh.py')], { env })
  const Port = Number((await until('its port', () => sshd.stdout().match(/port (\d+)\n/)))[1])
  await using fleet = await startFleet({ size: 1 })
  await fleet.import()
  const SSH = { ServiceEnabled: true, Port, ConsoleEntryCommand: 'cd system1/sol1; start' }
  fleet.boxes[0].bmc.state.description.serialConsole = { SSH }

  await using session = openConsole(fleet.stateDir)
  await session.waitFor('CD SYSTEM1/SOL1; START')
  session.stdin.write('typed')
  await session.waitFor('TYPED')
  session.stdin.write('\x1d')
  expect((await session.exited).status).toBe(0)
})
