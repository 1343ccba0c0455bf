import { lstat, mkdir, readdir, readFile, readlink, realpath } from 'node:fs/promises'
import { join } from 'node:path'
import { gzipSync } from 'node:zlib'
import fc from 'fast-check'
import { unpackLayers } from '../../../src/images/unpack.ts'
import { tempDir } from '../../support/files.ts'
import { type TarEntry, tarOf } from '../../support/oci.ts'

const file = (name, content = name) => ({ name, content })
const folder = (name) => ({ name, type: 'directory' })
const symlink = (name, linkname) => ({ name, type: 'symlink', linkname })
const hardLink = (name, linkname) => ({ name, type: 'link', linkname })

/** What ends up in /disk. Also insists that nothing was written beside it, and that no link leads out of it. */
async function unpack(...layers: (TarEntry[] | Buffer)[]) {
  const archives = await Promise.all(layers.map(async (layer) => (Array.isArray(layer) ? tarOf(layer) : layer)))
  await using dir = await tempDir(Object.fromEntries(archives.map((bytes, i) => [`layers/${i}`, bytes])))
  const [scratch, destination] = [dir.join('scratch'), dir.join('disk')]
  await mkdir(scratch)
  const warnings = await unpackLayers(
    archives.map((_, i) => dir.join(`layers/${i}`)),
    { scratch, destination },
  )
  expect((await readdir(dir.path)).sort()).toEqual(['disk', 'layers', 'scratch'])
  const files = {}
  const visit = async (name: string) => {
    const path = join(destination, name)
    const found = await lstat(path)
    expect(`${await realpath(path)}/`).toContain(`${await realpath(destination)}/`)
    if (found.isDirectory()) for (const child of await readdir(path)) await visit(join(name, child))
    else files[name] = found.isFile() ? await readFile(path, 'utf8') : `-> ${await readlink(path)}`
    if (found.isFile()) expect(found.mode & 0o7133).toBe(0)
  }
  await visit('.')
  return { files, warnings }
}

/** One frame of raw blocks. */
function zstdFrame(bytes: Buffer, windowByte = 0x38) {
  const block = Buffer.alloc(3)
  block.writeUIntLE((bytes.length << 3) | 1, 0, 3)
  return Buffer.concat([Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0, windowByte]), block, bytes])
}

test('only /disk is unpacked, however its entries are spelt, and without special modes', async () => {
  const long = 'n'.repeat(200)
  const entries = [folder('./'), file('etc/x'), file('./disk/a', '1'), { ...file('/disk/b/c', ''), mode: 0o4777 }]
  expect((await unpack([...entries, file(`disk/${long}`, '3')])).files).toEqual({ a: '1', 'b/c': '', [long]: '3' })
})

test('an upper layer replaces files with folders and folders with files, and merges folders', async () => {
  const { files } = await unpack(
    [file('disk/a'), file('disk/b/old'), file('disk/c/kept', 'k')],
    [folder('disk/a'), file('disk/a/new', 'n'), file('disk/b', 'f'), folder('disk/c')],
  )
  expect(files).toEqual({ 'a/new': 'n', b: 'f', 'c/kept': 'k' })
})

test('a whiteout hides lower files and folders, but nothing of its own layer', async () => {
  const { files } = await unpack(
    [file('disk/a'), file('disk/b/c'), file('disk/d', 'old')],
    [file('disk/.wh.a'), file('disk/.wh.b'), file('disk/d', 'new'), file('disk/.wh.d'), file('disk/.wh...')],
  )
  expect(files).toEqual({ d: 'new' })
})

test('an opaque folder keeps only its own layer, also when the marker comes last', async () => {
  const { files } = await unpack(
    [file('disk/a/old'), file('disk/a/b/old'), file('disk/other', 'o')],
    [file('disk/a/b/new', 'n'), file('disk/a/.wh..wh..opq')],
  )
  expect(files).toEqual({ 'a/b/new': 'n', other: 'o' })
})

test('a hard link keeps its bytes when its target is replaced, or lies outside /disk', async () => {
  const { files } = await unpack(
    [file('boot/k', 'kernel'), hardLink('disk/k', 'boot/k'), file('disk/a', 'one'), hardLink('disk/b', 'disk/a')],
    [file('disk/a', 'two')],
  )
  expect(files).toEqual({ k: 'kernel', a: 'two', b: 'one' })
})

test('links within /disk work, absolute ones too, and entries may lie under them', async () => {
  const { files } = await unpack([
    folder('disk/v1'),
    symlink('disk/now', '/disk/v1'),
    file('disk/now/k', 'k'),
    symlink('disk/v1/l', '../now/k'),
  ])
  expect(files).toEqual({ now: '-> v1', 'v1/k': 'k', 'v1/l': '-> k' })
})

test('links that leave /disk, loops and devices are left out with a warning', async () => {
  await using outside = await tempDir({ secret: 'mine' })
  const { files, warnings } = await unpack([
    symlink('disk/out', outside.path),
    file('disk/out/secret', 'overwritten'),
    symlink('disk/up', '../layers/0'),
    symlink('disk/loop', 'loop'),
    { name: 'disk/pipe', type: 'fifo' },
  ])
  expect(files).toEqual({})
  expect(warnings.map((warning) => warning.split('"')[1])).toEqual([
    '/disk/out',
    '/disk/up',
    '/disk/loop',
    '/disk/pipe',
  ])
  expect(await readFile(outside.join('secret'), 'utf8')).toBe('mine')
})

test.each([
  ['no /disk', [file('boot/a')], /no \/disk folder/],
  ['a /disk that is a file', [file('disk')], /no \/disk folder/],
  ['a path that climbs', [file('disk/../../a')], /could leave the image/],
  ['a hard link that climbs', [hardLink('disk/a', '../layers/0')], /could leave the image/],
  ['a hard link to nothing', [hardLink('disk/a', 'b')], /not a file in the image/],
  ['an entry under a file', [file('disk/a'), file('disk/a/b')], /not a folder/],
  ['an overlong name', [file(`disk/${'a'.repeat(256)}`)], /over 255 bytes/],
  ['an overlong path', [file(`disk/${'a/'.repeat(1100)}a`)], /over 2048 bytes/],
  ['a sparse file', [{ ...file('disk/a'), pax: { 'GNU.sparse.major': '1' } }], /sparse/],
])('an image with %s is refused', async (_, entries, fault) => {
  await expect(unpack(entries)).rejects.toThrow(fault)
})

test('gzip, and zstd in several frames with a skippable one between, are read to the end', async () => {
  const tar = await tarOf([file('disk/a', '1'), file('disk/b', '2')])
  const skippable = Buffer.from('502a4d18020000000102', 'hex')
  const zstd = Buffer.concat([zstdFrame(tar.subarray(0, 1024)), skippable, zstdFrame(tar.subarray(1024))])
  for (const layer of [gzipSync(tar), zstd]) expect((await unpack(layer)).files).toEqual({ a: '1', b: '2' })
})

test('layers that are cut short, are not archives or need a huge window are refused', async () => {
  const tar = await tarOf([file('other', 'x'.repeat(2000)), file('disk/a', 'x'.repeat(2000))])
  const cut = [
    tar.subarray(0, 1000),
    tar.subarray(0, 4000),
    gzipSync(tar).subarray(0, 60),
    zstdFrame(tar).subarray(0, 600),
  ]
  for (const layer of [...cut, Buffer.alloc(2048, 'junk'), zstdFrame(tar, 0xa0)]) {
    await expect(unpack(layer)).rejects.toMatchObject({ code: 'invalid-image' })
  }
})

test.each([
  ['binary, of no known kind', Buffer.from('cfcf30303030303030303130', 'hex')],
  ['binary and negative', Buffer.alloc(12, 0xff)],
  ['binary and huge', Buffer.from('80ffffffffffffffffffffff', 'hex')],
  ['not a number', Buffer.from('zzzzzzzzzzz ')],
])('an entry whose size is %s is refused', async (_kind, size) => {
  const layer = await tarOf([file('disk/a')])
  size.copy(layer, 124)
  const checksum = layer.fill(' ', 148, 156).reduce((sum, byte, at) => (at < 512 ? sum + byte : sum), 0)
  layer.write(`${checksum.toString(8).padStart(6, '0')}\0`, 148)
  await expect(unpack(layer)).rejects.toThrow('layer 1 is not a readable tar archive')
})

test('no mixture of links, files and whiteouts leads outside the image', async () => {
  const path = (...parts) => fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 3 }).map((p) => p.join('/'))
  const name = path('a', 'b', 'c', '.wh.a', '.wh..wh..opq').map((rest) => `disk/${rest}`)
  const link = fc.tuple(name, path('a', 'b', '..', '.', '/disk', 'layers')).map(([from, to]) => symlink(from, to))
  const layer = fc.array(
    fc.oneof(
      link,
      link,
      name.map(folder),
      name.map((each) => file(each)),
    ),
    { maxLength: 6 },
  )
  let unpacked = 0
  const property = fc.asyncProperty(layer, layer, async (lower, upper) => {
    await unpack([folder('disk'), ...lower], upper).then(
      () => unpacked++,
      (error) => expect(error).toMatchObject({ code: 'invalid-image' }),
    )
  })
  await fc.assert(property, { seed: 1, numRuns: 100 })
  expect(unpacked).toBeGreaterThan(50)
})
