import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { parseRange } from '../../../src/netboot/discovery/range.ts'
import { metalmanIn } from '../../support/cli.ts'
import { tempDir } from '../../support/files.ts'
import { call, diskLine } from '../../support/scripted-installer.ts'
import { startServePxe } from '../../support/serve.ts'
import { until } from '../../support/wait.ts'
import { DISCOVER, pxe, readReply, request } from '../netboot/dhcp/rack.ts'

const MAC = '52:54:00:00:00:01'

test.each([
  ['10.0.0.254-10.0.1.1', 4, undefined],
  ['10.0.0.230/28', 14, '255.255.255.240'],
  ['10.0.0.5-10.0.0.6/24', 2, '255.255.255.0'],
])('the range %s', (text, size, mask) => {
  expect([parseRange(text).addresses.length, parseRange(text).subnetMask]).toEqual([size, mask])
})

test.each(['10.0.0.5', '10.0.0.9-10.0.0.5', '10.0.0.0/8', '10.0.0.5-10.0.1.5/24', 'x'])('%s is no range', (text) => {
  expect(() => parseRange(text)).toThrow('--discover')
})

test('an unknown machine reports once and gets nothing to install; a flood gets the range and no more', async () => {
  await using dir = await tempDir({
    'boot/metadata.yaml': 'dhcpBootImageName: shim.efi\ninstaller: metalman\n',
    'boot/shim.efi': 'loader',
    'boot/line.tmpl': '{{ if .InstallRequested }}{{ .Installer.Arguments }}{{ end }}',
  })
  const metalman = (...words: string[]) => metalmanIn(dir.join('state'))(words)
  await metalman('machine', 'create', 'known', '--mac', '52:54:00:00:00:99', '--ip', '127.0.0.200/8')
  const args = ['--discover', '127.0.0.200-127.0.0.203', '--default-netboot-image', `dir:${dir.join('boot')}`]
  await using server = await startServePxe({ stateDir: dir.join('state'), args })
  const socket = createSocket('udp4').bind(0, '127.0.0.1').unref()
  await once(socket, 'listening')
  const offers = new Map<string, string>()
  socket.on('message', (bytes) => offers.set(bytes.toString('hex', 28, 34), readReply(bytes).yiaddr))
  const ask = (mac: string, options: object = pxe(7)) =>
    socket.send(request(DISCOVER, { mac, giaddr: '127.0.0.1', options }), server.ports.dhcp, '127.0.0.1')
  const fetch = (path: string, body?: string) =>
    call(`${server.summary.serveUrl}/${path}`, { localAddress: '127.0.0.201', body })

  ask('52:54:00:00:00:02', {})
  expect(await until('an offer', () => (ask(MAC), offers.get('525400000001')))).toBe('127.0.0.201')
  expect((await fetch('line')).text).toMatch(/metalman.ip=127.0.0.201\/8 .*metalman.mode=discover$/)
  expect((await fetch('install/ticket')).status).toBe(404)
  expect(
    (await fetch('install/discovery', `system\tserial=SN7\nnic\tmac=${MAC}\n${diskLine('sda', 'D1')}`)).status,
  ).toBe(200)
  expect((await metalman('discovery', 'list')).stdout).toMatch(/^52:54:00:00:00:01 +SN7 .*sda:8.0GiB:D1/m)
  ask(MAC)
  await server.waitFor('it is discovered')

  for (let id = 10; id < 100; id++) ask(`52:54:00:00:01:${id}`)
  await server.waitFor('used up')
  await until('the last offer', () => offers.size >= 3)
  expect([...offers.values()]).toEqual(['127.0.0.201', '127.0.0.202', '127.0.0.203'])
  socket.close()

  const adopted = await metalman('discovery', 'adopt', 'sn7', 'n1', '--ip', '127.0.0.5/8', '--json')
  expect(JSON.parse(adopted.stdout)).toMatchObject({
    spec: { host: { netboot: { dhcpLeases: [{ mac: MAC, ipv4: '127.0.0.5' }] } } },
    status: { hardware: { serial: 'SN7' } },
  })
  expect((await metalman('discovery', 'list', '--json')).stdout).toBe('[]\n')
})
