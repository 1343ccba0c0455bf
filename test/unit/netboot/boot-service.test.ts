import { execFileSync } from 'node:child_process'
import { realpathSync, symlinkSync, truncateSync } from 'node:fs'
import { BootService } from '../../../src/netboot/boot-service.ts'
import { Fleet } from '../../../src/netboot/fleet.ts'
import { tempDir } from '../../support/files.ts'
import { machine } from '../../support/machines.ts'

const MAC = '52:54:00:00:00:01'
const UEFI = { firmware: 'uefi-amd64', method: 'pxe' }

function serviceFor(state, netboot = {}) {
  const fleet = new Fleet({ site: '', assignsAddresses: true, neighbourMac: () => undefined })
  fleet.put(machine('n1', { mac: MAC, ipv4: '192.0.2.10', subnetMask: '255.255.255.0' }, netboot))
  const wants = []
  const service = new BootService({
    fleet,
    images: { state: (want) => (wants.push(want), state) },
    defaultImage: { reference: 'registry.example/netboot' },
    serveUrl: (address) => `http://${address}:8880`,
  })
  return {
    wants,
    offer: (client = UEFI) => service.bootOffer(fleet.findByMac(MAC), client, '192.0.2.1'),
    get: (path, request = {}) =>
      service.resolveFile({
        protocol: 'http',
        path,
        clientAddress: '192.0.2.10',
        serverAddress: '192.0.2.1',
        ...request,
      }),
  }
}

const ready = (root, metadata = { dhcpBootImageName: 'shimx64.efi' }) => ({
  kind: 'ready',
  root: realpathSync(root),
  metadata,
})

test('a template wins over the plain file, and its source is not served', async () => {
  await using image = await tempDir({ 'a.cfg': 'plain', 'a.cfg.tmpl': '{{ .Machine.Name }} {{ .ServeURL }}' })
  const { get } = serviceFor(ready(image.path))
  expect((await get('a.cfg')).bytes.toString()).toBe('n1 http://192.0.2.1:8880')
  expect(await get('a.cfg.tmpl')).toMatchObject({ kind: 'missing' })
})

test('a broken template gives no bytes, and names its file and line', async () => {
  await using image = await tempDir({ 'grub/grub.cfg.tmpl': 'fine\n{{ .Machine.Nmae }}' })
  expect(await serviceFor(ready(image.path)).get('grub/grub.cfg')).toEqual({
    machine: 'n1',
    kind: 'failed',
    type: 'template-error',
    reason: expect.stringContaining('grub/grub.cfg.tmpl:2'),
  })
})

test('a template too large even to read is refused for its size', async () => {
  await using image = await tempDir({ 'disk.tmpl': '' })
  truncateSync(image.join('disk.tmpl'), 3 * 2 ** 30)
  expect(await serviceFor(ready(image.path)).get('disk')).toMatchObject({
    type: 'template-error',
    reason: expect.stringContaining('disk.tmpl: 3221225472 bytes is beyond the limit'),
  })
})

test('links are followed inside the image and nowhere else', async () => {
  await using top = await tempDir({ 'image/kernel': 'k', 'image-private/key': 'secret' })
  symlinkSync('kernel', top.join('image/vmlinuz'))
  symlinkSync('../image-private/key', top.join('image/relative'))
  symlinkSync(top.join('image-private/key'), top.join('image/absolute'))
  symlinkSync(top.join('image-private/key'), top.join('image/rendered.tmpl'))
  symlinkSync('../image-private', top.join('image/folder'))
  symlinkSync('loop', top.join('image/loop'))
  execFileSync('mkfifo', [top.join('image/pipe')])
  const { get } = serviceFor(ready(top.join('image')))
  expect(await get('vmlinuz')).toMatchObject({ kind: 'file', path: realpathSync(top.join('image/kernel')) })
  for (const path of ['relative', 'absolute', 'rendered', 'folder/key', 'folder', 'loop', 'pipe', 'kernel/x', '']) {
    expect({ path, kind: (await get(path)).kind }).toEqual({ path, kind: 'missing' })
  }
})

test('a stranger gets nothing', async () => {
  await using image = await tempDir({ kernel: 'k' })
  const lookup = await serviceFor(ready(image.path)).get('kernel', { clientAddress: '192.0.2.99' })
  expect(lookup).toMatchObject({ kind: 'missing', type: 'unknown-client' })
})

test("shim's second stage is found at the root when shim came from a folder", async () => {
  await using image = await tempDir({ 'efi/shimx64.efi': 's', 'efi/grubx64.efi': 'g' })
  const { get } = serviceFor(ready(image.path, { dhcpBootImageName: 'efi/shimx64.efi' }))
  expect(await get('grubx64.efi')).toMatchObject({ kind: 'file', path: expect.stringMatching(/efi\/grubx64.efi$/) })
})

test("shim's optional revocation files are not a miss for a machine set to HTTP boot", async () => {
  await using image = await tempDir()
  const { get } = serviceFor(ready(image.path), { bootProtocol: 'HTTP' })
  expect((await get('revocations_sku.efi')).bytes.length).toBeGreaterThan(0)
  expect(await get('revocations_sku.efi', { protocol: 'tftp' })).toMatchObject({ kind: 'missing' })
})

test('a machine with a disk image is offered no loader, and its HTTP loader is refused', async () => {
  await using image = await tempDir({ 'shimx64.efi': 's' })
  const { offer, get } = serviceFor(ready(image.path), { image: 'registry.example/disk' })
  expect(offer()).toMatchObject({ kind: 'none', type: 'boot-disk' })
  expect(await get('shimx64.efi')).toMatchObject({ kind: 'missing', type: 'boot-disk' })
})

test('while its image is pulled, a machine is made to ask again', async () => {
  const { offer, get } = serviceFor({ kind: 'pulling' })
  expect(offer()).toMatchObject({ kind: 'wait', type: 'image-pulling' })
  expect(await get('kernel')).toMatchObject({ kind: 'pending' })
})

test('the platform of the image follows the firmware where the machine declares none', () => {
  const { offer, wants } = serviceFor({ kind: 'pulling' })
  offer({ firmware: 'uefi-arm64', method: 'pxe' })
  offer()
  expect(wants.map(({ architecture }) => architecture)).toEqual(['arm64', 'amd64'])
})

test('a machine that is registered as arm64 gets no loader while its firmware says x86', async () => {
  await using image = await tempDir({ 'shimx64.efi': 'loader' })
  const { offer } = serviceFor(ready(image.path), { architecture: 'arm64' })
  expect(offer()).toMatchObject({ kind: 'none', reason: expect.stringContaining('--arch') })
  expect(serviceFor(ready(image.path), { architecture: 'amd64' }).offer()).toMatchObject({ kind: 'boot' })
})
