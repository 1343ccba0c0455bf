import fc from 'fast-check'
import { resolveCatalogue } from '../../../../src/images/systems/catalogue/resolve.ts'
import { catalogueMirror, debianSite, fcosSite, hex, ubuntuSite } from '../../../support/catalogue-mirror.ts'

const [OLD, NEW] = [Buffer.from('old image'), Buffer.from('new image')]
const STREAM = '/fcos/streams/stable.json'
const notFound = (text: string) => ({ code: 'not-in-catalogue', exitCode: 1, message: expect.stringContaining(text) })

test.each(['debian:13', 'debian:trixie', 'debian:13@20261001-2618'])('%s is the generic image', async (name) => {
  await using mirror = await catalogueMirror(debianSite('20261001-2618', NEW, 'arm64'))
  expect(await resolveCatalogue(name, 'arm64', mirror.options)).toEqual({
    version: '20261001-2618',
    provisioner: 'cloud-init',
    method: 'image',
    url: `${mirror.url}/debian/trixie/20261001-2618/debian-13-generic-arm64-20261001-2618.tar.xz`,
    checksum: `sha512:${hex('sha512', NEW)}`,
  })
})

test.each(['ubuntu:24.04', 'ubuntu:noble', 'ubuntu:noble@20261017.1'])('%s is a released build', async (name) => {
  await using mirror = await catalogueMirror(ubuntuSite('20261017.1', NEW))
  expect(await resolveCatalogue(name, 'amd64', mirror.options)).toEqual({
    version: '20261017.1',
    provisioner: 'cloud-init',
    method: 'image',
    url: `${mirror.url}/ubuntu/releases/noble/release-20261017.1/ubuntu-24.04-server-cloudimg-amd64.img`,
    checksum: `sha256:${hex('sha256', NEW)}`,
  })
})

test.each(['fcos:next', 'fcos:next@44.20260802.1.1'])('%s has its three live files on the mirror', async (name) => {
  await using mirror = await catalogueMirror(fcosSite('44.20260802.1.1', 'aarch64', 'next'))
  const stem = `${mirror.url}/fcos/prod/streams/next/builds/44.20260802.1.1/aarch64/fedora-coreos-44.20260802.1.1-live`
  const checksum = (part: string) => `sha256:${hex('sha256', `${part} of 44.20260802.1.1`)}`
  expect(await resolveCatalogue(name, 'arm64', mirror.options)).toEqual({
    version: '44.20260802.1.1',
    provisioner: 'ignition',
    method: 'fcos',
    minimumDiskBytes: 1e10,
    files: [
      { name: 'kernel', url: `${stem}-kernel.aarch64`, checksum: checksum('kernel') },
      { name: 'initrd', url: `${stem}-initramfs.aarch64.img`, checksum: checksum('initramfs') },
      { name: 'rootfs', url: `${stem}-rootfs.aarch64.img`, checksum: checksum('rootfs') },
    ],
  })
})

test.each([
  ['debian:13', debianSite, '20261001-2618', '20261021-2638', 'sha512'],
  ['ubuntu:24.04', ubuntuSite, '20260901', '20261017', 'sha256'],
])('a release of %s between two fetches does not mix two builds', async (name, site, before, after, algorithm) => {
  const files = site(before, OLD)
  await using mirror = await catalogueMirror(files, () => Object.assign(files, site(after, NEW)))
  const old = { version: before, url: expect.stringContaining(before), checksum: `${algorithm}:${hex(algorithm, OLD)}` }
  expect(await resolveCatalogue(name, 'amd64', mirror.options)).toMatchObject(old)
  expect(await resolveCatalogue(name, 'amd64', mirror.options)).toMatchObject({ version: after })
  expect(await resolveCatalogue(`${name}@${before}`, 'amd64', mirror.options)).toMatchObject(old)
})

test.each([
  ['debian:13', 'HTTP 404 for http'],
  ['ubuntu:24.04', 'has no checksum for ubuntu-24.04-server-cloudimg-arm64.img'],
  ['fcos:stable', 'has no bare-metal build for aarch64'],
  ['fcos:stable@44.20260802.3.1', '/aarch64/meta.json'],
  ['flatcar:stable', '/stable/arm64-usr/current/version.txt'],
])('%s for an architecture that is not published says what is missing', async (name, cause) => {
  const files = { ...debianSite('20261001-2618', NEW), ...ubuntuSite('20261017', NEW), ...fcosSite('44.20260802.3.1') }
  await using mirror = await catalogueMirror(files)
  const error = await resolveCatalogue(name, 'arm64', mirror.options).catch((thrown) => thrown)
  expect(error).toMatchObject(notFound(cause))
  expect(error.message).toContain(`cannot find ${name} for arm64`)
  expect(error.hint).toContain('mirror')
})

test('an unknown name lists the known ones, and a malformed version shows a good one', async () => {
  await using mirror = await catalogueMirror({})
  for (const name of ['debian:9', 'debian:constructor', 'flatcar:', 'arch:1']) {
    await expect(resolveCatalogue(name, 'amd64', mirror.options)).rejects.toMatchObject({
      exitCode: 2,
      hint: expect.stringMatching(/debian:13, .*ubuntu:24.04, .*flatcar:lts, .*fcos:next/),
    })
  }
  for (const version of ['', 'current', '../1.2.3', '1.2.3@4', '1.2.3\n']) {
    await expect(resolveCatalogue(`flatcar:lts@${version}`, 'amd64', mirror.options)).rejects.toMatchObject({
      exitCode: 2,
      hint: expect.stringContaining('flatcar:lts@4230.2.1'),
    })
  }
  expect(mirror.paths()).toEqual([])
})

test.each([
  ['a page of HTML', () => '<html>', 'is not a JSON object'],
  ['a version that is a path', (text) => text.replace('"release":"', '"release":"../'), 'names no usable version'],
  ['no checksum', (text) => text.replace('"sha256"', '"md5"'), 'has no checksum for the live kernel'],
  ['a local file', (text) => text.replace('https://', 'file://'), 'no usable location for the live kernel'],
  ['plain HTTP elsewhere', (text) => text.replace('https://', 'http://'), 'no usable location for the live kernel'],
])('a stream with %s is refused', async (_, damage: any, cause) => {
  const files = fcosSite('44.20260802.3.1')
  await using mirror = await catalogueMirror({ ...files, [STREAM]: damage(files[STREAM]) })
  await expect(resolveCatalogue('fcos:stable', 'amd64', mirror.options)).rejects.toMatchObject(notFound(cause))
})

test('a mirror that is busy once is asked again, and its URL may end in a slash', async () => {
  const files = { [STREAM]: 503 }
  await using mirror = await catalogueMirror(files, () => Object.assign(files, fcosSite('44.20260802.3.1')))
  await resolveCatalogue('fcos:stable', 'amd64', { ...mirror.options, mirrors: { fcos: `${mirror.url}/fcos/` } })
  expect(mirror.paths()).toEqual([STREAM, STREAM])
})

test('lists with Windows line ends and upper-case digests are read', async () => {
  const site = Object.entries(ubuntuSite('20261017', NEW)).map(([path, text]) => [
    path,
    String(text)
      .replaceAll('\n', '\r\n')
      .replaceAll(/[\da-f]{64}/g, (digest) => digest.toUpperCase()),
  ])
  await using mirror = await catalogueMirror(Object.fromEntries(site))
  expect(await resolveCatalogue('ubuntu:24.04', 'amd64', mirror.options)).toMatchObject({
    checksum: `sha256:${hex('sha256', NEW)}`,
  })
})

test('whatever shape a document has, the error is one for the operator', async () => {
  const files: Record<string, string> = {}
  await using mirror = await catalogueMirror(files)
  const documents = fc.jsonValue({ maxDepth: 2 }).chain((junk) => {
    const metal = { release: '44.20260802.3.1', formats: junk }
    return fc.constantFrom(
      junk,
      { items: junk, architectures: junk, images: junk },
      { items: [{ kind: 'Upload', data: junk }], architectures: { x86_64: { artifacts: { metal } } } },
    )
  })
  const names = fc.constantFrom('debian:13', 'fcos:stable', 'fcos:stable@44.20260802.3.1')
  const paths = Object.keys({ ...debianSite('20261001-2618', NEW), ...fcosSite('44.20260802.3.1') })
  const property = fc.asyncProperty(documents, names, async (document, name) => {
    for (const path of paths) files[path] = JSON.stringify(document)
    await expect(resolveCatalogue(name, 'amd64', mirror.options)).rejects.toMatchObject(notFound(name))
  })
  await fc.assert(property, { seed: 5, numRuns: 60 })
})

test.each([
  ['rocky:9', '/rocky/9/images/x86_64', 'Rocky-9-GenericCloud-Base', (file, sum) => `SHA256 (${file}) = ${sum}`],
  ['almalinux:9', '/almalinux/9/cloud/x86_64/images', 'AlmaLinux-9-GenericCloud', (file, sum) => `${sum}  ${file}`],
])("%s is the newest build in its publisher's list", async (name, folder, stem, line) => {
  const builds = { '-9.10-20270501': NEW, '-9.9-20261112': OLD, '-latest': OLD, '-ext4-9.11-20280101': OLD }
  const lines = Object.entries(builds).map(([build, image]) =>
    line(`${stem}${build}.x86_64.qcow2`, hex('sha256', image)),
  )
  await using mirror = await catalogueMirror({ [`${folder}/CHECKSUM`]: `# sizes\n${lines.join('\n')}\n` })
  expect(await resolveCatalogue(name, 'amd64', mirror.options)).toMatchObject({
    url: `${mirror.url}${folder}/${stem}-9.10-20270501.x86_64.qcow2`,
    checksum: `sha256:${hex('sha256', NEW)}`,
  })
})

test.each([
  ['debian:12', debianSite('20261001-2618', NEW), { trixie: 'bookworm', 'debian-13': 'debian-12' }],
  ['ubuntu:26.04', ubuntuSite('20261017', NEW), { noble: 'resolute', '24.04': '26.04' }],
])('%s is laid out as its sibling is', async (name, site, words) => {
  const renamed = (text) => Object.entries(words).reduce((all, [from, to]) => all.replaceAll(from, to), String(text))
  const files = Object.fromEntries(Object.entries(site).map((entry) => entry.map(renamed)))
  await using mirror = await catalogueMirror(files)
  const { url } = await resolveCatalogue(name, 'amd64', mirror.options)
  expect(files[url.slice(mirror.url.length)]).toBe(String(NEW))
})
