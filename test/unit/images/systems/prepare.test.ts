import { createHash } from 'node:crypto'
import { mkdir, readdir, readFile, rm, stat, truncate, writeFile } from 'node:fs/promises'
import { appendFileSync } from 'node:fs'
import { gunzipSync, gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { packDisk, unpackDisk } from '../../../../src/images/systems/pack.ts'
import { collect } from '../../../../src/images/systems/pieces.ts'
import { anchorDiskImage, parseImageMirrors, parseSystemReference } from '../../../../src/images/systems/reference.ts'
import { tempDir } from '../../../support/files.ts'
import { memoryRegistry } from '../../../support/memory-registry.ts'
import { sha256, tarOf, writeOciLayout } from '../../../support/oci.ts'
import { install, KIB, mbrDisk, MIB, noise, systemCache } from '../../../support/raw-disk.ts'

const disk = mbrDisk()
const gzipped = gzipSync(disk)
const refusal = (text, code = 'invalid-image') => ({ code, exitCode: 2, message: expect.stringContaining(text) })

test.each([
  ['/srv/anything', 'file'],
  ['disk.raw.xz', 'file'],
  ['HTTPS://example.com/a?b=c', 'url'],
  ['debian:13', 'catalogue'],
  ['ubuntu:24.04@20260101', 'catalogue'],
  ['debian:no-such-release', 'catalogue'],
  ['docker.io/library/debian:13', 'machine-image'],
  ['dir:./disk.img', 'machine-image'],
  ['oci:layout:v1', 'machine-image'],
])('%s is a %s', (text, kind) => expect(parseSystemReference(text).kind).toBe(kind))

test.each(['', 'debian:', 'fcos:a/b', '/a\nb', 'https://me:secret@host/a', 'ftp://me:secret@host/a'])(
  '%j is refused, and no password is repeated',
  (text) => {
    const error = expect.objectContaining({ exitCode: 2, message: expect.not.stringContaining('secret') })
    expect(() => parseSystemReference(text)).toThrow(error)
  },
)

test('a file that is there is anchored whatever its name, but does not hide a catalogue name', async () => {
  await using dir = await tempDir({ 'My Disk': '', 'debian:13': '' })
  expect(anchorDiskImage('My Disk', dir.path)).toBe(dir.join('My Disk'))
  expect(anchorDiskImage('debian:13', dir.path)).toBe('debian:13')
})

test('mirrors are read by name, and bad ones are refused', () => {
  expect(parseImageMirrors(['debian=http://m/a,b,fcos=http://n'])).toEqual({ debian: 'http://m/a,b', fcos: 'http://n' })
  expect(parseImageMirrors(['debian=http://m/a=b/', 'fcos=https://m'])).toEqual({
    debian: 'http://m/a=b',
    fcos: 'https://m',
  })
  for (const values of [
    ['http://m'],
    ['arch=http://m'],
    ['fcos=m'],
    ['fcos=http://a:b@m'],
    ['fcos=http://a', 'fcos=http://b'],
  ]) {
    expect(() => parseImageMirrors(values)).toThrow(expect.objectContaining({ code: 'invalid-image-mirror' }))
  }
})

test('any run of bytes and holes packs to a layout that rebuilds it, and is named by its bytes alone', async () => {
  const length = fc.oneof(
    fc.nat(400 * KIB),
    fc.nat(8).map((blocks) => blocks * 64 * KIB),
  )
  const piece = fc.oneof(
    length,
    length.map((count) => noise(count)),
  )
  await fc.assert(
    fc.asyncProperty(fc.array(piece, { maxLength: 6 }), fc.nat(MIB), fc.nat(MIB), async (pieces, start, count) => {
      await using dir = await tempDir({ 'other/x': '' })
      const whole = await collect(pieces)
      const { id } = await packDisk(ReadableStream.from(pieces), dir.path)
      expect((await packDisk(ReadableStream.from([whole]), dir.join('other'))).id).toBe(id)
      expect(sha256(install(await readFile(dir.join('layout'), 'utf8'), await readFile(dir.join('data'))))).toBe(
        sha256(whole),
      )
      expect(sha256(await collect(unpackDisk(dir.path, start, start + count)))).toBe(
        sha256(whole.subarray(start, start + count)),
      )
    }),
    { seed: 5, numRuns: 30 },
  )
})

test('small gaps are merged, large ones are left out, and chunks stop at 32 MiB', async () => {
  const large = mbrDisk(64 * MIB)
  large[320 * KIB] = 1
  large.fill(7, 8 * MIB, 48 * MIB)
  await using cache = await systemCache({ large })
  const system = await cache.prepare('./large')
  const layout = await readFile((await cache.file(system.id, 'layout'))!, 'utf8')
  expect(layout.replace(/ \w{64}$/gm, '').split('\n')).toEqual([
    `size ${64 * MIB}`,
    `chunk 0 ${32 * MIB}`,
    `extent 0 ${384 * KIB}`,
    `extent ${8 * MIB} ${32 * MIB - 384 * KIB}`,
    `chunk ${32 * MIB} ${8 * MIB + 384 * KIB}`,
    `extent ${40 * MIB - 384 * KIB} ${8 * MIB + 384 * KIB}`,
    '',
  ])
  expect(sha256(await cache.installed(system))).toBe(sha256(large))
})

test('one disk is one system, from a file, a tar, a folder, a layout or a registry that then goes down', async () => {
  const tar = await tarOf([
    { name: 'README', content: 'hello' },
    { name: `${'long/'.repeat(60)}disk.raw`, content: disk },
  ])
  await using cache = await systemCache({
    disk,
    'named.xz': gzipped,
    tar: gzipSync(tar),
    'folder/disk.raw': disk,
    'folder/disk.raw.sha256': '',
  })
  const layout = await writeOciLayout(cache.join('layout'), { 'disk.img.gz': gzipped })
  const system = await cache.prepare('./disk')
  expect(system).toEqual({ id: expect.stringMatching(/^sha256:/), method: 'image', minimumDiskBytes: disk.length })
  expect(sha256(await cache.installed(system))).toBe(sha256(disk))
  const registry = await memoryRegistry()
  const { reference } = await registry.publish('v1', { 'disk.img.gz': gzipped })
  try {
    for (const each of ['./named.xz', './tar', 'dir:./folder', layout.reference, reference]) {
      expect(await cache.prepare(each)).toEqual(system)
    }
  } finally {
    await registry.stop()
  }
  expect(await cache.prepare(reference)).toEqual(system)
})

const flipped = Buffer.from(gzipped)
flipped[flipped.length - 6]! ^= 1
const twoDisks = await tarOf([
  { name: 'a', content: disk },
  { name: 'b', content: disk },
])
test.each([
  ['it is empty', ''],
  ['HTML or XML page', '\uFEFF\n<!DOCTYPE html><title>404</title>'],
  ['no MBR or GPT partitions', noise(MIB)],
  ['compressed with bzip2', 'BZh91AY'],
  ['compressed twice', gzipSync(gzipped)],
  ['partition 1 ends at byte 4194304, but the image has 3145728', disk.subarray(0, 3 * MIB)],
  ['its gzip data is cut short', gzipped.subarray(0, -4)],
  ['its gzip data is damaged', flipped],
  ['several disks', twoDisks],
  ['it is cut short', twoDisks.subarray(0, MIB)],
  ['no raw disk in it', await tarOf([{ name: 'rootfs.ext4', content: noise(MIB) }])],
])('a bad image is refused and leaves nothing: %s', async (text, content) => {
  await using cache = await systemCache({ bad: content })
  await expect(cache.prepare('./bad')).rejects.toMatchObject(refusal(text))
  expect(await readdir(cache.join('cache/systems'), { recursive: true })).toEqual(['work'])
})

test('a missing file, a folder, and a machine image with no disk or two are refused', async () => {
  await using cache = await systemCache({ 'none/vmlinuz': '', 'two/disk.raw': '', 'two/disk.qcow2': '' })
  await expect(cache.prepare('./gone')).rejects.toMatchObject(refusal('/gone: there is no such', 'image-not-found'))
  await expect(cache.prepare('./none')).rejects.toMatchObject(refusal('not a regular file', 'image-not-found'))
  await expect(cache.prepare('dir:./none')).rejects.toMatchObject(refusal('holds no disk'))
  await expect(cache.prepare('dir:./two')).rejects.toMatchObject(refusal('several disks'))
})

test('a checksum is of the file as it lies, and is checked even if the file was prepared before', async () => {
  await using cache = await systemCache({ gzipped })
  const system = await cache.prepare('./gzipped')
  await expect(cache.prepare('./gzipped', { checksum: sha256(disk) })).rejects.toMatchObject(
    refusal(sha256(gzipped), 'checksum-mismatch'),
  )
  await expect(cache.prepare('./gzipped', { checksum: 'md5:00' })).rejects.toMatchObject({ code: 'invalid-checksum' })
  const checksum = `sha512:${createHash('sha512').update(gzipped).digest('hex').toUpperCase()}`
  expect(await cache.prepare('./gzipped', { checksum })).toEqual(system)
})

test('a file is read again only when it has changed, or the cached copy is damaged', async () => {
  await using cache = await systemCache({ disk })
  const system = await cache.prepare('./disk')
  cache.progress.length = 0
  expect(await cache.prepare('./disk')).toEqual(system)
  expect(cache.progress).toEqual([])
  for (const damage of [(path) => truncate(path, 1000), rm]) {
    await damage((await cache.file(system.id, 'data'))!)
    expect(await cache.file(system.id, 'data')).toBeUndefined()
    expect(sha256(await cache.installed(await cache.prepare('./disk')))).toBe(sha256(disk))
  }
  await writeFile(cache.join('disk'), mbrDisk(4 * MIB, 1))
  expect((await cache.prepare('./disk')).id).not.toBe(system.id)
})

test('a file that is still being written is worth another try', async () => {
  await using cache = await systemCache({ disk: disk.subarray(0, MIB) })
  const onProgress = () => appendFileSync(cache.join('disk'), cache.progress.push('') === 1 ? 'more' : '')
  await expect(cache.prepare('./disk', { onProgress })).rejects.toMatchObject({ code: 'image-changed', exitCode: 1 })
})

test('an abort ends the work with its reason, and leaves nothing', async () => {
  await using cache = await systemCache({ gzipped })
  const controller = new AbortController()
  const options = { signal: controller.signal, onProgress: () => controller.abort('stopped') }
  await expect(cache.prepare('./gzipped', options)).rejects.toBe('stopped')
  expect(await readdir(cache.join('cache/systems'), { recursive: true })).toEqual(['work'])
})

test("disk.img.gz is the source's own bytes, or is made once, and again if it is damaged", async () => {
  const holey = mbrDisk(21 * MIB + 512, 2)
  await using cache = await systemCache({ gzipped, holey })
  const original = await cache.file((await cache.prepare('./gzipped')).id, 'disk.img.gz')
  await rm(cache.join('gzipped'))
  expect(sha256(await readFile(original!))).toBe(sha256(gzipped))
  const { id } = await cache.prepare('./holey')
  const [path, same] = await Promise.all([cache.file(id, 'disk.img.gz'), cache.file(id, 'disk.img.gz')])
  const { ino } = await stat(same!)
  expect((await stat((await cache.file(id, 'disk.img.gz'))!)).ino).toBe(ino)
  await truncate(path!, 100)
  expect(sha256(gunzipSync(await readFile((await cache.file(id, 'disk.img.gz'))!)))).toBe(sha256(holey))
})

test('no name or id leads out of a system, or to a folder', async () => {
  await using cache = await systemCache({ disk })
  const { id } = await cache.prepare('./disk')
  await mkdir(`${await cache.file(id, 'data')}-folder`)
  for (const name of [
    '../image.json',
    'x/../../image.json',
    cache.join('disk'),
    '',
    '.',
    'data\0',
    'data/',
    'data-folder',
  ]) {
    expect(await cache.file(id, name)).toBeUndefined()
  }
  expect(await cache.file(`../trees/${id}`, 'data')).toBeUndefined()
})
