import { existsSync } from 'node:fs'
import { appendFile, readdir, readFile, rm, truncate, utimes, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { checkExportFolder, exportImages } from '../../../../src/images/build/export.ts'
import { readFolder } from '../../../../src/images/build/recipe.ts'
import { ImageCache } from '../../../../src/images/cache.ts'
import { fetchImage } from '../../../../src/images/fetch-image.ts'
import { readMetadata } from '../../../../src/images/metadata.ts'
import { resolveImageReference } from '../../../../src/images/reference.ts'
import { debianMirror, newArchiveKey, unpackInitrd } from '../../../support/debian-mirror.ts'
import { writeTree } from '../../../support/files.ts'

const CURL = 'pool/curl_1+b1_amd64.deb'
const IN_RELEASE = 'dists/trixie/InRelease'
const initrdOf = async ({ root }: { root: string }) => unpackInitrd(await readFile(join(root, 'initrd')))
let mirror: Awaited<ReturnType<typeof debianMirror>>
beforeEach(async () => {
  mirror = await debianMirror()
})
afterEach(() => mirror[Symbol.asyncDispose]())

const change = (path: string, edit: (bytes: Buffer) => Buffer) => mirror.files.set(path, edit(mirror.files.get(path)!))
const editInstaller = () => appendFile(mirror.dir.join('templates/installer/init'), '# edited\n')

async function expectRefusal(code: string, text: string, options = {}) {
  await expect(mirror.build(options)).rejects.toMatchObject({ code, message: expect.stringContaining(text) })
  expect(existsSync(mirror.dir.join('cache/netboot/trees'))).toBe(false)
}

describe('contents', () => {
  test('the initrd holds the chosen drivers and programs with all that they need, and nothing else', async () => {
    const files = await initrdOf(await mirror.build())
    const regular = [...files].filter(([name, { mode }]) => mode >> 12 === 0o10 && !name.includes('metalman/'))
    expect(regular.map(([name]) => name).sort()).toEqual([
      'usr/bin/busybox',
      'usr/bin/curl',
      'usr/lib/firmware/by-module.txt',
      'usr/lib/firmware/nic.bin',
      'usr/lib/modules/6.1/kernel/drivers/net/ethernet/nic.ko',
      'usr/lib/modules/6.1/kernel/lib/nic-lib.ko',
      'usr/lib/modules/6.1/modules.alias',
      'usr/lib/modules/6.1/modules.builtin',
      'usr/lib/modules/6.1/modules.dep',
      'usr/lib/x86_64-linux-gnu/ld.so',
      'usr/lib/x86_64-linux-gnu/libc.so.6',
      'usr/lib/x86_64-linux-gnu/libcurl.so.4',
    ])
    expect(String(files.get('usr/lib/modules/6.1/modules.alias')!.content)).toBe('alias pci:v1* nic\n')
    expect(String(files.get('usr/lib64/ld.so')!.content)).toBe('/usr/lib/x86_64-linux-gnu/ld.so')
    expect(files.get(String(files.get('init')!.content))).toEqual({
      mode: 0o100755,
      content: await readFile(mirror.dir.join('templates/installer/init')),
    })
    expect(mirror.requests.join()).not.toContain('perl')
  })

  test.each([
    ['amd64', 'grubx64.efi'],
    ['arm64', 'grubaa64.efi'],
  ])(
    'the %s image has every file that its metadata names, and the GRUB that shim asks for',
    async (architecture, grub) => {
      const { root } = await mirror.build({ architecture })
      const { installer, loaders, httpBootPath, ipxeScript } = await readMetadata(root)
      const files = await readFolder(root)
      expect(installer).toBe('metalman')
      expect(loaders).toHaveProperty(`uefi-${architecture}`)
      const named = [...Object.values(loaders!), httpBootPath, `${ipxeScript}.tmpl`, grub, 'grub/grub.cfg.tmpl']
      expect([...files.keys()]).toEqual(expect.arrayContaining(named))
      expect(String(files.get('vmlinuz'))).toBe(`MZ 6.1 ${architecture}`)
    },
  )

  test('a program that its package lacks is named', async () => {
    await appendFile(mirror.dir.join('templates/installer/programs.txt'), 'curl /usr/bin/wget\n')
    await expectRefusal('unexpected-package', 'usr/bin/wget')
  })
})

describe('verification', () => {
  test('a release file changed after signing is refused', async () => {
    change(IN_RELEASE, (bytes) => Buffer.from(String(bytes).replace('13.1', '13.2')))
    await expectRefusal('bad-signature', IN_RELEASE)
  })

  test('a mirror that signs with a key of its own, and offers that key, is refused', async () => {
    await mirror.publish({ key: await newArchiveKey() })
    await expectRefusal('bad-signature', IN_RELEASE)
    await expectRefusal('no-trusted-key', IN_RELEASE, { host: { keyring: mirror.dir.join('absent') } })
  })

  test('a host without a keyring takes the pinned key from the mirror', async () => {
    expect(await mirror.build({ host: { keyring: mirror.dir.join('absent') } })).toMatchObject({ outcome: 'built' })
    expect(mirror.requests).toContain('pool/debian-archive-keyring_1+b1_amd64.deb')
  })

  test.each([
    [{ Codename: 'bookworm' }, 'is not for trixie'],
    [{ 'Valid-Until': '1 Jan 2020 00:00:00 UTC' }, 'has expired'],
  ])('a well-signed release file with %j is refused', async (fields, fault) => {
    await mirror.publish({ fields })
    await expectRefusal('bad-release', fault)
  })

  test('a refresh does not go back to an older release', async () => {
    await mirror.build()
    await mirror.publish({ fields: { Version: '13.0', Date: '1 Aug 2025 00:00:00 UTC' } })
    await expect(mirror.build({ refresh: true })).rejects.toMatchObject({ code: 'old-release' })
  })

  test.each([CURL, 'dists/trixie/main/binary-amd64/Packages.gz'])('one wrong byte in %s is refused', async (path) => {
    change(path, (bytes) => Buffer.from(bytes.map((byte, at) => (at === 5 ? byte ^ 1 : byte))))
    await expectRefusal('digest-mismatch', path)
  })

  test('a package that is too short or too long is refused, and the mended mirror then works', async () => {
    const whole = mirror.files.get(CURL)!
    change(CURL, () => whole.subarray(0, -20))
    await expectRefusal('server-busy', CURL)
    change(CURL, () => Buffer.concat([whole, whole]))
    await expectRefusal('size-mismatch', CURL)
    change(CURL, () => whole)
    expect(await mirror.build()).toMatchObject({ outcome: 'built' })
  })
})

describe('the cache', () => {
  test('a built image is found again, and a changed installer is packed, without the network', async () => {
    const first = await mirror.build()
    mirror.requests = []
    expect(await mirror.build()).toEqual({ ...first, outcome: 'unchanged' })
    await editInstaller()
    const second = await mirror.build()
    expect(String((await initrdOf(second)).get('usr/lib/metalman/init')!.content)).toMatch(/# edited\n$/)
    expect(String((await initrdOf(first)).get('usr/lib/metalman/init')!.content)).not.toContain('# edited')
    await appendFile(mirror.dir.join('templates/netboot/drivers.txt'), 'sound\n')
    expect((await initrdOf(await mirror.build())).has('usr/lib/modules/6.1/kernel/sound/snd.ko')).toBe(true)
    expect(mirror.requests).toEqual([])
  })

  test('newer packages are taken on a refresh only', async () => {
    await mirror.build()
    expect(await mirror.build({ refresh: true })).toMatchObject({ outcome: 'unchanged' })
    await mirror.publish({ kernel: '6.2' })
    expect(await mirror.build()).toMatchObject({ kernel: '6.1' })
    expect(await mirror.build({ refresh: true })).toMatchObject({ kernel: '6.2', outcome: 'built' })
    expect(await mirror.build()).toMatchObject({ kernel: '6.2' })
  })

  test('a refresh that fails leaves the earlier image in use', async () => {
    const first = await mirror.build()
    ;(await mirror.publish({ kernel: '6.2' })).delete('pool/linux-image-6.2_1+b1_amd64.deb')
    await expect(mirror.build({ refresh: true })).rejects.toMatchObject({ code: 'not-on-mirror' })
    expect(await mirror.build()).toMatchObject({ root: first.root })
    await editInstaller()
    expect(await mirror.build()).toMatchObject({ kernel: '6.1' })
  })

  test('when the mirror has dropped a package that the cache lost, the current release is built', async () => {
    const { root } = await mirror.build()
    const [digest] = /\w{64}/.exec(await readFile(join(root, 'packages.txt'), 'utf8'))!
    await writeFile(mirror.dir.join('cache/netboot/downloads', digest), 'damaged')
    await rm(mirror.dir.join('cache/netboot/trees'), { recursive: true })
    await mirror.publish({ kernel: '6.2' })
    expect(await mirror.build()).toMatchObject({ kernel: '6.2' })
  })

  test('a damaged image is built again', async () => {
    const { root } = await mirror.build()
    const files = await readFolder(root)
    await truncate(join(root, 'initrd'), 10)
    expect(await mirror.build()).toMatchObject({ root, outcome: 'built' })
    expect(await readFolder(root)).toEqual(files)
  })

  test('builders at work at once, and in another cache, all get the same image', async () => {
    const images = await Promise.all([{}, {}, {}, { cacheDir: mirror.dir.join('other') }].map(mirror.build))
    expect(new Set(images.map(({ id }) => id)).size).toBe(1)
    expect(await readFolder(images[0]!.root)).toEqual(await readFolder(images[3]!.root))
    expect(await readdir(mirror.dir.join('cache/images/work'))).toEqual([])
  })

  test('an interrupted build leaves no image and no scraps', async () => {
    const stop = new AbortController()
    const onProgress = (message: string) => message.startsWith('unpacking') && stop.abort(new Error('stopped'))
    await expect(mirror.build({ signal: stop.signal, onProgress })).rejects.toThrow('stopped')
    expect(await readdir(mirror.dir.join('cache/netboot'))).toEqual(['downloads'])
    expect(await readdir(mirror.dir.join('cache/images/work'))).toEqual([])
  })

  test('a build sweeps away what is a month old, except what the last build of each architecture used', async () => {
    const [old, arm] = [await mirror.build(), await mirror.build({ architecture: 'arm64' })]
    for (const folder of ['trees', 'downloads'].map((name) => mirror.dir.join('cache/netboot', name))) {
      for (const name of await readdir(folder)) await utimes(join(folder, name), 0, 0)
    }
    await editInstaller()
    const recent = await mirror.build()
    mirror.requests = []
    await appendFile(mirror.dir.join('templates/netboot/drivers.txt'), 'sound\n')
    await mirror.build()
    expect([old, arm, recent].map(({ root }) => existsSync(root))).toEqual([false, true, true])
    expect(mirror.requests).toEqual([])
  })

  test('a cache that cannot be written to is named', async () => {
    await expectRefusal('cache-unusable', 'keyring.gpg', { cacheDir: mirror.dir.join('keyring.gpg') })
  })
})

describe('choosing a mirror', () => {
  const configure = (files: Record<string, string>) => writeTree(mirror.dir.join('apt'), files)

  test("the host's mirror is used, also through a list of mirrors", async () => {
    const list = mirror.dir.join('apt/mirrors')
    await configure({
      mirrors: `# nearest first\n${mirror.url}\tpriority:1\n`,
      'sources.list': `deb ${mirror.origin}/browser stable main\ndeb ${mirror.origin}/security trixie-security main`,
      'sources.list.d/debian.sources': `Types: deb\nURIs: mirror+file://${list}\nSuites: bookworm\nComponents: main\n`,
    })
    await mirror.build({ mirror: undefined })
    expect(mirror.requests.filter((path) => path.endsWith('InRelease'))).toEqual([IN_RELEASE])
  })

  test("another vendor's archive is passed over, and every failure is told when no mirror is left", async () => {
    await configure({ 'sources.list': `deb ${mirror.origin}/browser stable main` })
    await expect(mirror.build({ mirror: undefined })).rejects.toThrow(/browser has no .*last has no /)
    expect(await mirror.build({ mirror: undefined, host: { lastMirror: mirror.url } })).toMatchObject({
      debian: '13.1',
    })
  })

  test("apt's proxy is used", async () => {
    await configure({ 'apt.conf.d/01proxy': `Acquire::http::Proxy "${mirror.origin}";` })
    expect(await mirror.build({ mirror: 'http://mirror.invalid/debian' })).toMatchObject({ outcome: 'built' })
  })

  test("a mirror's password is sent, and never shown", async () => {
    const messages: string[] = []
    mirror.files.delete(CURL)
    const options = { mirror: mirror.url.replace('//', '//me:s%40cret@'), onProgress: (m: string) => messages.push(m) }
    await mirror.build(options).catch((error) => messages.push(error.message))
    expect(mirror.authorization).toBe(`Basic ${btoa('me:s@cret')}`)
    expect(messages.at(-1)).toBe(`${mirror.url} has no ${CURL}`)
    expect(messages.join()).not.toContain('cret')
  })

  test.each(['', 'deb.debian.org', 'ftp://127.0.0.1/debian', 'http://127.0.0.1/?a'])('"%s" is no mirror', (text) =>
    expectRefusal('bad-mirror', 'not an HTTP', { mirror: text }),
  )
})

describe('export', () => {
  const pull = async (architecture: 'amd64' | 'arm64') => {
    await using cache = new ImageCache(mirror.dir.join('site'))
    const image = resolveImageReference(`oci:${mirror.dir.join('out')}`)
    return await readFolder((await fetchImage(cache, image, architecture, {})).path)
  }

  test('a layout gives each architecture its own image, and a later export replaces it', async () => {
    const [amd, arm] = [await mirror.build(), await mirror.build({ architecture: 'arm64' })]
    await exportImages(mirror.dir.join('out'), [amd, arm])
    expect(await pull('amd64')).toEqual(await readFolder(amd.root))
    expect(await pull('arm64')).toEqual(await readFolder(arm.root))
    await exportImages(mirror.dir.join('out'), [arm])
    await expect(pull('amd64')).rejects.toThrow('linux/arm64')
    expect(await readdir(mirror.dir.join('out/blobs/sha256'))).toHaveLength(4)
  })

  test("a file, a folder of other files and someone else's layout are left alone", async () => {
    await writeTree(mirror.dir.join('layout'), { 'index.json': '{"manifests":[{}]}' })
    for (const name of ['keyring.gpg', 'templates', 'layout']) {
      await expect(checkExportFolder(mirror.dir.join(name))).rejects.toMatchObject({ code: 'bad-export', exitCode: 2 })
    }
  })
})
