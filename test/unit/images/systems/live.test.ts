import { renderSources } from '../../../../src/ignition/render.ts'
import { liveBoot, liveIgnition } from '../../../../src/images/systems/live.ts'

const system = (method): any => ({ id: 'sha256:0', method, minimumDiskBytes: 1 })
const mac = '52:54:00:12:34:56'

test('Flatcar behind another DHCP server runs Ignition and gets no address from us', () => {
  expect(liveBoot(system('flatcar'), { serveUrl: 'http://192.0.2.1:8880/boot/', nic: { mac } })).toEqual({
    kernel: 'install/files/kernel',
    initrd: 'install/files/initrd',
    arguments: 'flatcar.first_boot=1 ignition.config.url=http://192.0.2.1:8880/boot/install/live.ign',
  })
})

test('Fedora CoreOS gets its rootfs, and a static address on the card that booted', () => {
  const dns = ['2001:db8::53', '192.0.2.53', '192.0.2.54', '192.0.2.55']
  const lease = { mac, ipv4: '192.0.2.10', subnetMask: '255.255.255.0', gateway: '192.0.2.254', dns }
  expect(liveBoot(system('fcos'), { serveUrl: 'http://192.0.2.1', nic: lease }).arguments.split(' ')).toEqual([
    'coreos.live.rootfs_url=http://192.0.2.1/install/files/rootfs',
    'ignition.firstboot',
    'ignition.platform.id=metal',
    'ignition.config.url=http://192.0.2.1/install/live.ign',
    `ifname=metalman0:${mac}`,
    'ip=192.0.2.10::192.0.2.254:255.255.255.0::metalman0:none:192.0.2.53:192.0.2.54',
    ...dns.map((server) => `nameserver=${server}`),
  ])
})

test('the live config is valid, without warnings, and gives nobody a login', () => {
  expect(renderSources([{ name: 'live.ign', text: liveIgnition() }], { strict: true }).warnings).toEqual([])
  expect(Object.keys(JSON.parse(liveIgnition()))).toEqual(['ignition', 'storage', 'systemd'])
})
