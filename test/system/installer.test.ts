// The installer's scripts on this host, each time with one loop device as the only disk that they can see.
import { mkdir, readFile, symlink, writeFile } from 'node:fs/promises'
import { basename, dirname, relative } from 'node:path'
import { packagePath } from '../../src/common/package-files.ts'
import { parseHardware, parseInstalls } from '../../src/install/wire.ts'
import { run } from '../support/cli.ts'
import { tempDir, writeTree } from '../support/files.ts'
import { prepareServer, type Script, startServer, TOKEN } from '../support/installer.ts'
import { createNetwork } from '../support/netns.ts'
import { mustRun } from '../support/process.ts'
import { KIB, MIB, noise } from '../support/raw-disk.ts'

const IMAGE_BYTES = 64 * MIB
const SEED = {
  'user-data': '#cloud-config\n',
  'meta-data': 'instance-id: a\n',
  'network-config': '',
  'vendor-data': '',
}
const IGNITION = { provisioner: 'ignition', config: { 'config.ign': '{"ignition":{"version":"3.3.0"}}' } }

type Setup = {
  table?: string
  label?: string
  diskBytes?: number
  sectorBytes?: number
  shell?: string
  files?: Record<string, string>
}

const makeExt4 = (file: string, label: string, offset: number, ...flags: string[]) =>
  mustRun('mke2fs', ['-qF', ...flags, '-t', 'ext4', '-L', label, '-E', `offset=${offset},nodiscard`, file, '4M'])

/** An image of two chunks with holes of all sizes, and a used disk. */
async function setUp(setup: Setup = {}) {
  const { table = 'label: gpt\n1MiB,4MiB\n6MiB,56MiB', label = 'root', diskBytes = 96 * MIB } = setup
  const folder = await tempDir()
  const network = await createNetwork()
  const [imageFile, diskFile] = [folder.join('image'), folder.join('disk')]
  const content = Buffer.alloc(IMAGE_BYTES)
  noise(34 * MIB).copy(content, 8 * MIB)
  for (const at of [44, 44.5, 45, 50, 60]) noise(70 * KIB, at).copy(content, at * MIB + 100)
  await writeFile(imageFile, content)
  await mustRun('sfdisk', ['-q', '--no-tell-kernel', imageFile], { input: table })
  await writeTree(folder.join('root'), setup.files ?? {})
  await makeExt4(imageFile, label, MIB, ...(setup.files ? ['-d', folder.join('root')] : []))
  await prepareServer(network, folder.join('server'), imageFile)

  await writeFile(diskFile, Buffer.alloc(diskBytes, 'old data'))
  if (diskBytes > 80 * MIB) {
    await mustRun('sfdisk', ['-q', '--no-tell-kernel', diskFile], { input: 'label: gpt\n1MiB,60MiB\n70MiB,4MiB' })
    await makeExt4(diskFile, 'OEM', 70 * MIB)
  }
  const before = await readFile(diskFile)
  const attach = ['--find', '--show', '--partscan', `--sector-size=${setup.sectorBytes ?? 512}`, diskFile]
  const disk = (await mustRun('losetup', attach)).trim()
  await writeFile(folder.join('cmdline'), `quiet metalman.url=http://${network.address}:8880\n`)

  const serve = (script: Partial<Script> = {}) => startServer(network, folder.join('server'), { disk, ...script })
  const start = () =>
    network.start('unshare', [
      ...'--mount --pid --fork --kill-child --mount-proc sh'.split(' '),
      packagePath('test', 'fixtures', 'installer', 'sandbox'),
      folder.path,
      setup.shell ?? 'busybox',
      packagePath('templates', 'installer', 'install'),
      disk,
    ])
  return {
    folder,
    disk,
    diskFile,
    image: await readFile(imageFile),
    serve,
    start,
    async install(script: Partial<Script> = {}) {
      const server = await serve(script)
      const installer = start()
      const { status } = await installer.exited
      await server.stop()
      return { ...server, status, console: installer.output() }
    },
    isUntouched: async () => before.equals(await readFile(diskFile)),
    isBootable: async () => (await readFile(diskFile)).readUInt16BE(510) === 0x55aa,
    debugfs: (command: string) => mustRun('debugfs', ['-R', command, `${diskFile}?offset=${MIB}`]),
    async [Symbol.asyncDispose]() {
      await network[Symbol.asyncDispose]()
      await mustRun('losetup', ['--detach', disk])
      await folder[Symbol.asyncDispose]()
    },
  }
}

async function expectImage({ image, diskFile }: { image: Buffer; diskFile: string }, from = 17 * KIB) {
  expect((await readFile(diskFile)).subarray(from, IMAGE_BYTES).equals(image.subarray(from))).toBe(true)
}

const WRITTEN = { status: 0, console: expect.stringContaining('is written') }
const failedWith = (cause: RegExp) => ({ status: 1, console: expect.stringMatching(cause) })

test.each(['busybox', 'bash'])('under %s, an image replaces old data, signatures and table', async (shell) => {
  await using rig = await setUp({ shell })
  const result = await rig.install()
  expect(result).toMatchObject(WRITTEN)
  await expectImage(rig)
  expect(await mustRun('sgdisk', ['-v', rig.diskFile])).toContain('No problems found')
  const { partitiontable } = JSON.parse(await mustRun('sfdisk', ['--json', rig.disk]))
  expect(partitiontable.lastlba).toBe((96 * MIB) / 512 - 34)
  expect((await run('blkid', ['-p', '-O', `${70 * MIB}`, rig.diskFile])).stdout).toBe('')
  expect(result.requests('files/data').map(({ range }) => range)).toEqual([
    expect.stringMatching(/^bytes=0-/),
    expect.stringMatching(/^bytes=33554432-/),
  ])
  expect(result.lastReport()).toMatch(/^stage=written\n/)
  expect(result.console).not.toContain(TOKEN)
})

test('an MBR image is written byte for byte, and the old backup GPT is gone', async () => {
  await using rig = await setUp({ table: 'label: dos\n1MiB,4MiB\n6MiB,58MiB' })
  expect(await rig.install()).toMatchObject(WRITTEN)
  await expectImage(rig, 0)
  expect((await readFile(rig.diskFile)).subarray(-MIB).equals(Buffer.alloc(MIB))).toBe(true)
})

test.each([
  ['OEM', '/config.ign'],
  ['boot', '/ignition/config.ign'],
])('on a partition labelled %s, the Ignition config is %s, for root alone', async (label, path) => {
  await using rig = await setUp({ label })
  expect(await rig.install(IGNITION)).toMatchObject(WRITTEN)
  expect(await rig.debugfs(`cat ${path}`)).toBe(IGNITION.config['config.ign'])
  expect(await rig.debugfs(`stat ${path}`)).toMatch(/Mode: +0600/)
})

test('a chunk that arrives damaged is fetched again, and a busy server is asked again', async () => {
  await using rig = await setUp()
  const faults: Script['faults'] = [
    { path: 'files/data', from: 2, to: 3, kind: 'damage' },
    { path: 'plan', from: 1, to: 1, status: 503 },
  ]
  expect(await rig.install({ faults })).toMatchObject(WRITTEN)
  await expectImage(rig)
})

test("the config's files share a connection, and a refusal of one is named before the disk is touched", async () => {
  await using rig = await setUp()
  const faults: Script['faults'] = [
    { path: 'config/meta-data', from: 1, to: 1, status: 503 },
    { path: 'config/network-config', from: 1, status: 409, body: 'no such Secret' },
  ]

  const result = await rig.install({ provisioner: 'cloud-init', config: SEED, faults })

  const ports = ['user-data', 'meta-data', 'network-config'].map(
    (name) => result.requests(`config/${name}`).at(-1)?.port,
  )
  expect({ status: result.status, connections: new Set(ports).size }).toEqual({ status: 1, connections: 1 })
  expect(result.console).toMatch(/config\/network-config answered 409: no such Secret/)
  expect(await rig.isUntouched()).toBe(true)
})

test('a corrupt chunk is not written, and the half-written disk does not boot', async () => {
  await using rig = await setUp()
  const result = await rig.install({ faults: [{ path: 'files/data', from: 2, kind: 'damage' }] })
  expect(result.status).toBe(1)
  expect(result.lastReport()).toMatch(/^stage=failed\nmessage=writing the image to .*the image is corrupt/)
  expect((await readFile(rig.diskFile)).includes('damagedamage')).toBe(false)
  expect(await rig.isBootable()).toBe(false)
})

test('an install carries on when its killed server comes back, and reports progress meanwhile', async () => {
  await using rig = await setUp()
  const first = await rig.serve({ faults: [{ path: 'files/data', from: 2, kind: 'hang' }] })
  const installer = rig.start()
  await first.waitFor(/done=[1-9]\d+\\ntotal=67108864/, 40_000)
  await first.stop('SIGKILL')
  await installer.waitFor('waiting for the server')
  const second = await rig.serve()
  expect(await installer.exited).toMatchObject({ status: 0 })
  expect(second.requests('files/data')).toHaveLength(1)
  await expectImage(rig)
})

test.each<[string, Script['faults']]>([
  ['a chunk', [{ path: 'files/data', from: 2, status: 404 }]],
  [
    'a report',
    [
      { path: 'files/data', from: 2, kind: 'hang' },
      { path: 'report', from: 2, status: 401 },
    ],
  ],
])('a refusal of %s ends the writing', async (_, faults) => {
  await using rig = await setUp()
  const result = await rig.install({ faults })
  expect(result).toMatchObject(failedWith(/answered 40[14]/))
  expect(result.requests('files/data')).toHaveLength(2)
  expect(await rig.isBootable()).toBe(false)
})

test('a config that cannot be placed leaves the disk unbootable, and is reported in the words of sfdisk', async () => {
  await using rig = await setUp({ diskBytes: IMAGE_BYTES })
  const result = await rig.install(IGNITION)
  expect(result.lastReport()).toMatch(/^stage=failed\n.*(already used|out of range).*no room for the ignition/i)
  expect(await rig.isBootable()).toBe(false)
})

describe('a finished install', () => {
  const MARK = 'uid-1 web1'
  const refusal = [{ path: 'plan', from: 1, status: 409, body: 'installed already' }]

  /** What the next installer reports of the disk. It must leave every byte as it is. */
  async function foundOn(rig: Awaited<ReturnType<typeof setUp>>, isFirst = true) {
    const before = await readFile(rig.diskFile)
    const { requests } = await rig.install({ isFirst, faults: refusal })
    expect(before.equals(await readFile(rig.diskFile))).toBe(true)
    return parseInstalls(requests('plan')[0].body).map(({ mark }) => mark ?? 'no mark')
  }

  test.each(['busybox', 'bash'])('is found by its mark under %s, until its partitions are wiped', async (shell) => {
    await using rig = await setUp({ shell })
    expect(await foundOn(rig)).toEqual([])

    expect(await rig.install({ mark: MARK })).toMatchObject(WRITTEN)

    expect(await mustRun('sgdisk', ['-v', rig.diskFile])).toContain('No problems found')
    expect(await foundOn(rig, false)).toEqual([MARK])
    await mustRun('wipefs', ['--all', '--force', rig.disk])
    expect(await foundOn(rig)).toEqual([])
  })

  test('loses its mark to a write that is cut short', async () => {
    await using rig = await setUp()
    await rig.install({ mark: MARK })

    await rig.install({ mark: 'uid-2 web1', faults: [{ path: 'files/data', from: 2, to: 9, kind: 'damage' }] })

    expect(await foundOn(rig)).toEqual([])
  })

  test('gets no mark where the image uses that place', async () => {
    await using rig = await setUp({ table: 'label: dos\n128,1920\n1MiB,4MiB' })

    expect(await rig.install({ mark: MARK })).toMatchObject({
      status: 0,
      console: expect.stringMatching(/gets no mark/),
    })

    await expectImage(rig, 0)
  })

  test('of the first release, which has no mark, is found by its Ignition config', async () => {
    await using rig = await setUp({ label: 'OEM' })
    await rig.install({ ...IGNITION, config: { 'config.ign': '"metalman-first-boot.service"' } })

    expect(await foundOn(rig)).toEqual(['no mark'])
    expect(await foundOn(rig, false)).toEqual([])
  })

  test("of the first release is found by its seed, and a stranger's seed is not", async () => {
    await using rig = await setUp()
    // By mtools, since the host's kernel may have no FAT.
    await mustRun('mkfs.fat', ['-I', '-n', 'CIDATA', '--offset', String((70 * MIB) / 512), rig.disk, '4096'])
    const place = async (userData: string) => {
      await writeFile(rig.folder.join('user-data'), userData)
      await mustRun('mcopy', ['-o', '-i', `${rig.disk}@@${70 * MIB}`, rig.folder.join('user-data'), '::'])
    }
    await place('#cloud-config\n')
    expect(await foundOn(rig)).toEqual([])

    await place('Content-Disposition: attachment; filename="00000-metalman-reporting"\n')

    expect(await foundOn(rig)).toEqual(['no mark'])
  })

  test("of the first release is found by its first boot's files, and a stranger's system is not", async () => {
    await using rig = await setUp()
    await rig.install()
    expect(await foundOn(rig)).toEqual([])

    for (const folder of ['etc', 'etc/metalman']) {
      await mustRun('debugfs', ['-w', '-R', `mkdir ${folder}`, `${rig.disk}?offset=${MIB}`])
    }

    expect(await foundOn(rig)).toEqual(['no mark'])
  })
})

describe('nothing is written', () => {
  test('when no install is under way', async () => {
    await using rig = await setUp()
    const result = await rig.install({ faults: [{ path: 'ticket', from: 1, status: 404 }] })
    expect(result).toMatchObject({ status: 2, console: expect.stringContaining('no install is under way') })
    expect(await rig.isUntouched()).toBe(true)
  })

  test("when no disk can be chosen, and the server's reason is not reported over", async () => {
    await using rig = await setUp()
    const result = await rig.install({ faults: [{ path: 'plan', from: 1, status: 409, body: 'two disks match' }] })
    expect(result).toMatchObject(failedWith(/two disks match/))
    expect(result.requests('report')).toEqual([])
    expect(await rig.isUntouched()).toBe(true)
  })

  const cloudInit = { provisioner: 'cloud-init', config: SEED }
  const fullMbr = 'label: dos\n1MiB,4MiB\n6MiB,1MiB\n7MiB,1MiB\n8MiB,8MiB'
  test.each<[string, Setup, Partial<Script>, RegExp]>([
    ['the sector sizes differ', { sectorBytes: 4096 }, {}, /made for 512-byte sectors, but \S+ has 4096-byte/],
    ['the disk is too small', { diskBytes: 32 * MIB }, {}, /has 67108864 bytes, but \S+ has only 33554432/],
    ['the config is missing', {}, { provisioner: 'ignition' }, /config.ign answered 404/],
    ['the seed has no room', { diskBytes: IMAGE_BYTES }, cloudInit, /no room for the CIDATA partition/],
    ['the MBR has no free entry', { table: fullMbr }, cloudInit, /no room for the CIDATA partition/],
    ['the first chunk is corrupt', {}, { faults: [{ path: 'files/data', from: 1, kind: 'damage' }] }, /is corrupt/],
    [
      'the layout is cut short',
      {},
      { faults: [{ path: 'layout', from: 1, status: 200, body: `size 65536\nchunk 0 65536 ${'0'.repeat(64)}\n` }] },
      /extents do not fill/,
    ],
  ])('when %s', async (_, setup, script, cause) => {
    await using rig = await setUp(setup)
    const result = await rig.install(script)
    expect(result).toMatchObject(failedWith(cause))
    expect(result.lastReport()).toMatch(cause)
    expect(await rig.isUntouched()).toBe(true)
  })
})

test('the hardware report names SAS and multipath NVMe disks as udev does, and lists only disks', async () => {
  await using rig = await setUp()
  const sys = (path: string) => rig.folder.join('sys', path)
  const link = async (path: string, target: string) => {
    await mkdir(dirname(sys(path)), { recursive: true })
    await mkdir(sys(target), { recursive: true })
    await symlink(relative(dirname(sys(path)), sys(target)), sys(path))
  }
  const addDisk = async (name: string, device: string, files = {}) => {
    await link(`block/${name}/device`, device)
    await writeTree(sys(`block/${name}`), { size: '7814037168\n', ...files })
  }
  const expander = 'devices/pci0000:00/0000:00:02.0/0000:03:00.0/host4/port-4:0/expander-4:0'
  const endDevice = `${expander}/port-4:0:2/end_device-4:0:2`
  const controller = 'devices/pci0000:00/0000:00:03.0/0000:5e:00.0/nvme/nvme0'
  const subsystem = 'devices/virtual/nvme-subsystem/nvme-subsys0'
  await addDisk('sda', `${endDevice}/target4:0:2/4:0:2:0`, {
    'device/vpd_pg80': '\0\0\0\x20    ZC1 234  ',
    'device/model': 'ST4000\tbytes=1  \n',
    'device/wwid': 'naa.5000c500a1b2c3d4\n',
  })
  await writeTree(sys(''), {
    [`${expander}/sas_device/${basename(expander)}/sas_address`]: '0x500056b3aabbccff\n',
    [`${endDevice}/sas_device/${basename(endDevice)}/phy_identifier`]: '7\n',
  })
  await addDisk('nvme0n1', subsystem, { nsid: '1\n', wwid: 'eui.0025\n', 'device/serial': 'S4X   \n' })
  await link(`${subsystem}/nvme0`, controller)
  await addDisk('nvme0c0n1', controller, { hidden: '1\n' })
  await addDisk('sr0', 'devices/optical')
  await addDisk('sdb', 'devices/card-reader', { size: '0\n' })

  const result = await rig.install({ faults: [{ path: 'plan', from: 1, status: 409 }] })
  const bytes = 4_000_787_030_016
  expect(parseHardware(result.requests('plan')[0]!.body)!.disks).toEqual([
    { name: 'nvme0n1', bytes, serial: 'S4X', wwn: 'eui.0025', transport: 'nvme', path: 'pci-0000:5e:00.0-nvme-1' },
    {
      name: 'sda',
      bytes,
      serial: 'ZC1 234',
      model: 'ST4000 bytes=1',
      wwn: 'naa.5000c500a1b2c3d4',
      transport: 'sas',
      path: 'pci-0000:03:00.0-sas-exp0x500056b3aabbccff-phy7-lun-0',
    },
  ])
})

test("kernel arguments go into the image's boot entries, and into the defaults of later kernels", async () => {
  const files = {
    'boot/grub/grub.cfg': 'menuentry a {\n\tlinux /boot/vmlinuz ro\n\tinitrd /boot/initrd\n}\n',
    'boot/loader/entries/a.conf': 'title a\noptions root=/dev/sda1\n',
    'etc/default/grub': 'GRUB_CMDLINE_LINUX="quiet"\n',
  }
  await using rig = await setUp({ files })
  const kernel = 'console=ttyS1,115200 iommu=pt'
  expect(await rig.install({ kernel })).toMatchObject(WRITTEN)
  expect(await Promise.all(Object.keys(files).map((path) => rig.debugfs(`cat ${path}`)))).toEqual([
    `menuentry a {\n\tlinux /boot/vmlinuz ro ${kernel}\n\tinitrd /boot/initrd\n}\n`,
    `title a\noptions root=/dev/sda1 ${kernel}\n`,
    `GRUB_CMDLINE_LINUX="quiet ${kernel}"\n`,
  ])
})
