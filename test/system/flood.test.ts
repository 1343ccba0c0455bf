import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { readdir, readFile } from 'node:fs/promises'
import { metalmanIn } from '../support/cli.ts'
import { tempDir } from '../support/files.ts'
import { startServePxe } from '../support/serve.ts'
import { DISCOVER, pxe, readReply, request } from '../unit/netboot/dhcp/rack.ts'

const KNOWN = '52:54:00:00:00:01'
const [BURST, BURSTS_A_WAVE] = [100, 1000]

test('a flood of unknown MACs costs a known machine no reply, and the server no lasting memory', async () => {
  await using dir = await tempDir()
  const metalman = (...words: string[]) => metalmanIn(dir.path)(words)
  await metalman('machine', 'create', 'n1', '--mac', KNOWN, '--ip', '127.0.0.5/8')
  await using server = await startServePxe({ stateDir: dir.path })
  const socket = createSocket('udp4').bind(0, '127.0.0.1')
  await using _socket = { [Symbol.asyncDispose]: () => new Promise<void>((resolve) => socket.close(resolve)) }
  const stranger = request(DISCOVER, { mac: '02:00:00:00:00:00', giaddr: '127.0.0.1', options: pxe(7) })
  const send = (bytes: Buffer) => socket.send(bytes, server.ports.dhcp, '127.0.0.1')
  let strangers = 0

  // The known machine asks once behind each burst, so its answer also paces the flood.
  async function wave() {
    for (let burst = 0; burst < BURSTS_A_WAVE; burst++) {
      for (let index = 0; index < BURST; index++) {
        stranger.writeUInt32BE(++strangers, 30)
        send(Buffer.from(stranger))
      }
      send(request(DISCOVER, { mac: KNOWN, giaddr: '127.0.0.1' }))
      const [reply] = await once(socket, 'message', { signal: AbortSignal.timeout(20_000) })
      expect(readReply(reply).yiaddr).toBe('127.0.0.5')
    }
    const megabytes = Number(/VmRSS:\s*(\d+)/.exec(await readFile(`/proc/${server.pid}/status`, 'utf8'))![1]) / 1000
    return { megabytes, descriptors: (await readdir(`/proc/${server.pid}/fd`)).length }
  }

  const first = await wave()
  await wave()
  await wave()
  const last = await wave()

  // An entry kept for each of the last 300,000 would take over 60 MB.
  expect(last.megabytes - first.megabytes).toBeLessThan(40)
  expect(last.descriptors).toBeLessThanOrEqual(first.descriptors + 1)
  const metrics = await (await fetch(`http://127.0.0.1:${server.ports.health}/metrics`)).text()
  expect(metrics).toContain(`type="unknown-mac"} ${strangers}\n`)
  expect(server.log()).toMatch(/left out \d+ lines/)
  await server.stop()
  expect((await metalman('machine', 'explain', 'n1')).stdout).toContain('offered 127.0.0.5')
}, 180_000)
