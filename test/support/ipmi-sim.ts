// OpenIPMI's BMC simulator on loopback, with a chassis whose state is a few files.
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { chmod, readFile } from 'node:fs/promises'
import { run } from './cli.ts'
import { tempDir, writeTree } from './files.ts'
import { start } from './process.ts'
import { until } from './wait.ts'

/** Awkward for a shell or an option parser. ipmi_sim does not log in with a 20-byte one. */
export const PASSWORD = '-P;(x)|s3cret&16'

const CHASSIS = `#!/bin/sh
cd "$(dirname "$0")" || exit 1
if [ "$1" = get ]; then echo "$2:$(cat "$2")"; exit; fi
echo "$2 $3" >> actions
if [ "$2" = shutdown ]; then [ -e ignores-shutdown ] || echo 0 > power; else echo "$3" > "$2"; fi
`

const withChecksum = (bytes: number[]) => [...bytes, -bytes.reduce((sum, byte) => sum + byte) & 0xff]

/** A FRU with only a product area: manufacturer, name, part number, version, serial, asset tag, file id. */
function productFru(fields: string[]) {
  const body = [...fields.flatMap((field) => [0xc0 | field.length, ...Buffer.from(field)]), 0xc1]
  const blocks = Math.ceil((body.length + 4) / 8)
  const area = [1, blocks, 0, ...body, ...Buffer.alloc(blocks * 8 - body.length - 4)]
  return [...withChecksum([1, 0, 0, 0, 1, 0, 0]), ...withChecksum(area)]
}

/** A loopback port that swallows every datagram. */
export async function silentPort() {
  const socket = createSocket('udp4').bind(0, '127.0.0.1')
  await once(socket, 'listening')
  return { socket, port: socket.address().port, [Symbol.asyncDispose]: () => socket[Symbol.asyncDispose]() }
}

export async function freeUdpPort() {
  await using holder = await silentPort()
  return holder.port
}

export async function startIpmiSim({
  on = false,
  ignoresShutdown = false,
  hasFru = true,
  serialPort = 0,
  fixedPort = 0,
} = {}) {
  const port = fixedPort || (await freeUdpPort())
  const dir = await tempDir({ chassis: CHASSIS, power: on ? '1' : '0', boot: 'none', actions: '' })
  await chmod(dir.join('chassis'), 0o755)
  const fru = productFru(['Acme', 'Rack 100: Gen2', 'To be filled by O.E.M.', '', 'SN-0042', '', ''])
  await writeTree(dir.path, {
    ...(ignoresShutdown && { 'ignores-shutdown': '' }),
    'lan.conf': `name "sim"
      set_working_mc 0x20
      startlan 1
        addr 127.0.0.1 ${port}
        priv_limit admin
        allowed_auths_admin md5
        guid 10325476981032a5764a9810efcdab89
      endlan
      chassis_control "${dir.join('chassis')}"
      ${serialPort ? `sol "tcp:127.0.0.1:${serialPort}" 115200` : ''}
      user 2 true "admin" "${PASSWORD}" admin 10 md5
      user 3 true "-Poperator" "${PASSWORD}" operator 10 md5\n`,
    commands: `mc_setbmc 0x20
      mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
      ${hasFru ? `mc_add_fru_data 0x20 0 ${fru.length} data ${fru.join(' ')}` : ''}
      mc_enable 0x20\n`,
  })
  const sim = start('ipmi_sim', ['-c', dir.join('lan.conf'), '-f', dir.join('commands'), '-s', dir.path, '-n'])
  const dispose = async () => {
    await sim.stop()
    await dir[Symbol.asyncDispose]()
  }
  const session = ['-I', 'lanplus', '-C', '3', '-H', '127.0.0.1', '-p', `${port}`, '-U', 'admin', '-E', '-R', '1']
  const ipmitool = (...command: string[]) =>
    run('ipmitool', [...session, ...command], { env: { ...process.env, IPMI_PASSWORD: PASSWORD } })
  try {
    await until(
      () => `ipmi_sim, which printed: ${sim.output()}`,
      async () => (await ipmitool('mc', 'info')).status === 0,
    )
  } catch (error) {
    await dispose()
    throw error
  }
  return {
    port,
    ipmitool,
    /** What the chassis was told to do, such as `power 1`. */
    actions: async () => (await readFile(dir.join('actions'), 'utf8')).split('\n').filter(Boolean),
    [Symbol.asyncDispose]: dispose,
  }
}
