import { readFile } from 'node:fs/promises'
import { liveBoot } from '../../../../src/images/systems/live.ts'
import { prepareSystem, systemFile } from '../../../../src/images/systems/prepare.ts'
import * as sites from '../../../support/catalogue-mirror.ts'

const { catalogueMirror, debianSite, fcosSite, flatcarSite, ubuntuSite } = sites
const [signer, stranger] = [await sites.newSigner(), await sites.newSigner()]
const BUILD = '/flatcar/stable/amd64-usr/4230.2.1/flatcar_production_'
// An MBR with one partition, from the second sector to the end.
const DISK = Buffer.alloc(1024 * 1024, 1).fill(0, 0, 512)
DISK.write('000000008300000001000000ff070000', 446, 'hex')
DISK.write('55aa', 510, 'hex')

const prepare = (mirror, reference: string) => prepareSystem({ reference, architecture: 'amd64' }, mirror.options)
const kept = async (mirror, system, name: string) =>
  readFile((await systemFile(mirror.options.cacheDir, system.id, name))!)

async function flatcarMirror(files, afterRequest?) {
  const mirror = await catalogueMirror(files, afterRequest)
  process.env.METALMAN_FLATCAR_FINGERPRINT = signer.publicKey.getFingerprint()
  return mirror
}

describe.each([
  ['debian:13', debianSite, '20261001-2618'],
  ['ubuntu:24.04', ubuntuSite, '20261017'],
])('%s', (name, site, version) => {
  test('is downloaded once', async () => {
    await using mirror = await catalogueMirror(site(version, DISK))
    const system = await prepare(mirror, name)
    expect(system).toMatchObject({ method: 'image', provisioner: 'cloud-init', version })
    expect((await kept(mirror, system, 'data')).equals(DISK)).toBe(true)
    expect(await prepare(mirror, name)).toEqual(system)
    expect(mirror.paths().filter((path) => /\.(xz|img)$/.test(path!))).toHaveLength(1)
  })

  test('is refused when it is not what the list says', async () => {
    const files = site(version, DISK)
    files[Object.keys(files).at(-1)!] = Buffer.from(DISK).fill(2, 4096)
    await using mirror = await catalogueMirror(files)
    await expect(prepare(mirror, name)).rejects.toMatchObject({ code: 'checksum-mismatch' })
  })
})

test('every file that the boot of Fedora CoreOS names is kept', async () => {
  await using mirror = await catalogueMirror(fcosSite('44.20260802.3.1'))
  const system = await prepare(mirror, 'fcos:stable')
  const boot = liveBoot(system, { serveUrl: 'http://192.0.2.1', nic: { mac: '52:54:00:00:00:01' } })
  const names = [
    ...Object.values(boot)
      .join(' ')
      .matchAll(/install\/files\/(\S+)/g),
  ].map((match) => match[1]!)
  const contents = await Promise.all(names.map(async (name) => String(await kept(mirror, system, name))))
  expect(contents).toEqual(['kernel', 'initramfs', 'rootfs'].map((part) => `${part} of 44.20260802.3.1`))
})

test('a damaged rootfs of Fedora CoreOS is refused', async () => {
  const files = fcosSite('44.20260802.3.1')
  files[Object.keys(files).find((path) => path.includes('rootfs'))!] = 'damaged'
  await using mirror = await catalogueMirror(files)
  await expect(prepare(mirror, 'fcos:stable')).rejects.toMatchObject({ code: 'checksum-mismatch' })
})

test('Flatcar is kept as flatcar-install asks for it, though `current` moves meanwhile', async () => {
  const [files, next] = [await flatcarSite('4230.2.1', signer), await flatcarSite('4230.2.2', signer)]
  await using mirror = await flatcarMirror(files, () => Object.assign(files, next))
  const system = await prepare(mirror, 'flatcar:stable')
  expect(system).toMatchObject({ method: 'flatcar', provisioner: 'ignition', version: '4230.2.1' })
  for (const [name, source] of Object.entries({
    kernel: `${BUILD}pxe.vmlinuz`,
    initrd: `${BUILD}pxe_image.cpio.gz`,
    '4230.2.1/flatcar_production_image.bin.bz2': `${BUILD}image.bin.bz2`,
    '4230.2.1/flatcar_production_image.bin.bz2.sig': `${BUILD}image.bin.bz2.sig`,
    'signing-key.asc': '/flatcar/Flatcar_Image_Signing_Key.asc',
  })) {
    expect(await kept(mirror, system, name)).toEqual(Buffer.from(files[source]!))
  }
  expect(await prepare(mirror, 'flatcar:stable')).toMatchObject({ version: '4230.2.2' })
  expect(await prepare(mirror, 'flatcar:stable@4230.2.1')).toEqual(system)
})

test.each(['pxe.vmlinuz', 'pxe_image.cpio.gz', 'image.bin.bz2'])("Flatcar's %s must be signed", async (name) => {
  const good = await flatcarSite('4230.2.1', signer)
  const path = BUILD + name
  const bothKeys = { '/flatcar/Flatcar_Image_Signing_Key.asc': signer.publicKey.armor() + stranger.publicKey.armor() }
  for (const [change, code] of [
    [{ [path]: 'changed' }, 'bad-signature'],
    [{ [`${path}.sig`]: 'not a signature' }, 'bad-signature'],
    [{ [`${path}.sig`]: await sites.signatureOf(good[path] as string, stranger), ...bothKeys }, 'bad-signature'],
    [{ [`${path}.sig`]: 404 }, 'not-in-catalogue'],
  ] as const) {
    await using mirror = await flatcarMirror({ ...good, ...change })
    await expect(prepare(mirror, 'flatcar:stable')).rejects.toMatchObject({
      code,
      message: expect.stringContaining(name),
    })
  }
})

test("a mirror's own key counts only when its whole fingerprint is given", async () => {
  await using mirror = await catalogueMirror(await flatcarSite('4230.2.1', signer))
  await expect(prepare(mirror, 'flatcar:stable')).rejects.toMatchObject({
    code: 'no-trusted-key',
    hint: expect.stringContaining('F88CFEDEFF29A5B4D9523864E25D9AED0593B34A'),
  })
  process.env.METALMAN_FLATCAR_FINGERPRINT = signer.publicKey.getKeyID().toHex()
  await expect(prepare(mirror, 'flatcar:stable')).rejects.toMatchObject({ code: 'invalid-fingerprint' })
})

test('a signature that changes after it was read is not passed on to nodes', async () => {
  const files = await flatcarSite('4230.2.1', signer)
  const path = `${BUILD}image.bin.bz2.sig`
  await using mirror = await flatcarMirror(files, () => mirror.paths().includes(path) && (files[path] = 'changed'))
  await expect(prepare(mirror, 'flatcar:stable')).rejects.toMatchObject({ code: 'checksum-mismatch' })
})
