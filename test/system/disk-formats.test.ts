// Disk images as the real tools make them.
import { readdir, readFile, writeFile } from 'node:fs/promises'
import { BIN, cleanEnvironment, metalmanIn } from '../support/cli.ts'
import { sha256 } from '../support/oci.ts'
import { mustRun, start } from '../support/process.ts'
import { MIB, noise, systemCache, withoutPrograms } from '../support/raw-disk.ts'

let cache, system
let count = 0
const shell = (script) => mustRun('sh', ['-ec', script], { cwd: cache.path })

/** The script writes the file "$f". */
async function make(script) {
  const name = `image-${++count}`
  await shell(`f=${name}; ${script}`)
  return `./${name}`
}
const poke = (offset) => `printf XXXX | dd of=$f bs=1 seek=$((${offset})) conv=notrunc`
const refusal = (text) => ({ exitCode: 2, message: expect.stringMatching(text) })

beforeAll(async () => {
  cache = await systemCache({ noise: noise(70_000) })
  // Enough holes for a tar's map of them to need further blocks.
  await shell(`truncate -s 48M disk.raw; sgdisk -n 1:0:+8M -n 2:0:0 disk.raw
    for at in $(seq 2 46); do dd if=noise of=disk.raw bs=1M seek=$at conv=notrunc; done`)
  system = await cache.prepare('./disk.raw')
})
afterAll(() => cache[Symbol.asyncDispose]())

test('a GPT disk comes out as it went in, also through gunzip', async () => {
  expect(sha256(await cache.installed(system))).toBe(sha256(await readFile(cache.join('disk.raw'))))
  await shell(`gzip -dc < ${await cache.file(system.id, 'disk.img.gz')} | cmp - disk.raw`)
})

const halves = (pack, between = ':') =>
  `(head -c 5000001 disk.raw | ${pack}; ${between}; tail -c +5000002 disk.raw | ${pack}) > $f`
const COMPRESSED = [
  'xz -0 < disk.raw > $f',
  'xz -0 -T2 --block-size=1M --check=crc32 < disk.raw > $f',
  halves('xz -0', 'head -c 8 /dev/zero'),
  'zstd < disk.raw > $f',
  halves('zstd --no-check'),
  halves('gzip'),
  'tar -cS disk.raw noise | xz -0 > $f',
]
const QCOW2 = 'qemu-img convert -O qcow2'

test.each([
  ...COMPRESSED,
  'xz -0 --check=sha256 < disk.raw > $f',
  'tar -czf $f --format=ustar noise disk.raw',
  'tar -cSf $f --format=oldgnu disk.raw',
  ...['0.0', '0.1', '1.0'].map((version) => `tar -cSf $f --format=posix --sparse-version=${version} disk.raw noise`),
  `${QCOW2} disk.raw $f`,
  `${QCOW2} -c disk.raw $f`,
  `${QCOW2} -o compat=0.10 disk.raw $f`,
  `${QCOW2} -o preallocation=metadata disk.raw $f`,
  `${QCOW2} -o extended_l2=on disk.raw $f`,
  `${QCOW2} disk.raw q; xz -0 < q > $f`,
])('the same system comes from: %s', async (script) => {
  expect(await cache.prepare(await make(script))).toEqual(system)
})

test.each(COMPRESSED)('and with no programs installed: %s', async (script) => {
  const file = await make(script)
  expect(await withoutPrograms(() => cache.prepare(file))).toEqual(system)
})

describe.each([
  ['with programs', (work) => work()],
  ['without programs', withoutPrograms],
])('%s', (_, within) => {
  test.each(
    ['xz', 'zstd'].flatMap((program) => [
      [program, 'truncate -s -3 $f', /cut short/],
      [program, 'truncate -s 30000 $f', /cut short/],
      [program, poke(30000), /damaged/],
      [program, 'echo more >> $f', /followed by something else/],
    ]),
  )('%s is refused after: %s', async (program, damage, text) => {
    const file = await make(`${program} -1 < disk.raw > $f; ${damage}`)
    await expect(within(() => cache.prepare(file))).rejects.toMatchObject(refusal(text))
  })
})

test.each([
  [`cp disk.raw $f; ${poke(512 + 56)}`, /its GPT is damaged .* header/],
  [`cp disk.raw $f; ${poke(1024 + 60)}`, /its GPT is damaged .* partition table/],
  [`cp disk.raw $f; ${poke(48 * MIB - 512 + 56)}`, /its backup GPT is damaged/],
  [`cp disk.raw $f; ${poke(512)}`, /announces a GPT, but there is none/],
  ['head -c 40M disk.raw > $f', /cut short: partition 2 ends/],
  ['truncate -s 8M $f; sgdisk -o $f', /GPT has no partitions/],
  ['truncate -s 8M $f; mkfs.ext4 -q $f', /bare ext2, ext3 or ext4/],
  ['truncate -s 8M $f; mkfs.vfat $f', /bare FAT/],
  ['cp /usr/lib/ipxe/ipxe.iso $f', /an ISO image/],
  ['qemu-img convert -O vmdk disk.raw $f', /a VMDK file/],
  ['qemu-img create -f qcow2 -b disk.raw -F raw $f', /with a backing file/],
  ['qemu-img create -f qcow2 -o data_file=outside $f 8M', /with an external data file/],
  [`${QCOW2} disk.raw $f; truncate -s 2M $f`, /cut short/],
  [`${QCOW2} disk.raw $f; truncate -s -20000 $f`, /cut short/],
  [`${QCOW2} -c disk.raw $f; truncate -s -9000 $f`, /cut short/],
])('refused by name: %s', async (script, text) => {
  await expect(cache.prepare(await make(script))).rejects.toMatchObject(refusal(text))
})

test.each([
  'truncate -s 8M $f; printf "label: dos\\n,2M\\n,,E\\n,\\n" | sfdisk $f',
  'truncate -s 8M $f; printf "g\\nn\\n\\n\\n\\nw\\n" | fdisk -b 4096 $f',
  'truncate -s 16M $f; sgdisk -n 1:0:+4M $f; truncate -s 8M $f',
])('accepted: %s', async (script) => {
  expect(await cache.prepare(await make(script))).toMatchObject({ minimumDiskBytes: 8 * MIB })
})

test('a sparse tar entry of over 8 GiB keeps its size and its data', async () => {
  const file = await make('mkdir big; truncate -s 100G big/disk.raw; sgdisk -n 1:0:0 big/disk.raw; tar -cSf $f big')
  expect(await cache.prepare(file)).toMatchObject({ minimumDiskBytes: 100 * 1024 * MIB })
})

test('a missing qemu-img is named, with its package', async () => {
  const file = await make(`${QCOW2} disk.raw $f`)
  const hint = expect.stringContaining('install qemu-utils')
  await expect(withoutPrograms(() => cache.prepare(file))).rejects.toMatchObject({ code: 'qemu-img-missing', hint })
})

test('after a kill, two pulls at once leave one whole system and no remains', async () => {
  await using own = await systemCache()
  await writeFile(cache.join('dense'), noise(64 * MIB))
  const file = cache.join(await make('cp dense $f; truncate -s 256M $f; sgdisk -n 1:0:0 $f'))
  await using killed = start(process.execPath, [BIN, 'image', 'pull', file], { env: cleanEnvironment(own.path) })
  await killed.waitFor('verifying')
  expect(await killed.stop('SIGKILL')).toMatchObject({ signal: 'SIGKILL' })
  const pulls = await Promise.all([1, 2].map(() => metalmanIn(own.path)(['image', 'pull', file, '--json'])))
  const [one, two] = pulls.map(({ stdout }) => JSON.parse(stdout)[0].digest)
  expect(one).toBe(two)
  expect(await readdir(own.join('cache/systems/work'))).toEqual([])
  await shell(`gzip -dc < ${await own.file(one, 'disk.img.gz')} | cmp - ${file}`)
})
