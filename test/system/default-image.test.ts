// Builds from Debian's real archive, and has the usual tools judge the result.
import { chmod, chown, cp, mkdir, readdir, readFile, symlink } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { jest } from '@jest/globals'
import { packagePath } from '../../src/common/package-files.ts'
import { readFolder } from '../../src/images/build/recipe.ts'
import { renderBootTemplate } from '../../src/netboot/template-data.ts'
import { cleanEnvironment, run } from '../support/cli.ts'
import { unpackInitrd } from '../support/debian-mirror.ts'
import { defaultImage } from '../support/default-image.ts'
import { tempDir, writeTree } from '../support/files.ts'
import { machine } from '../support/machines.ts'
import { mustRun } from '../support/process.ts'

const NOBODY = 65534
const BUILD_TIMEOUT_MS = 600_000

jest.setTimeout(BUILD_TIMEOUT_MS)

test('a user without root or any program builds the image, and exports a layout that skopeo takes', async () => {
  await using dir = await tempDir()
  await chown(dir.path, NOBODY, NOBODY)
  // The checkout, and Node too, may lie in a home folder that others cannot enter.
  for (const name of ['bin', 'dist', 'templates', 'package.json', 'oclif.manifest.json']) {
    await cp(packagePath(name), dir.join(name), { recursive: true })
  }
  await cp(process.execPath, dir.join('node'))
  const { NODE_EXTRA_CA_CERTS } = process.env
  const env = cleanEnvironment(dir.join('state'), { PATH: dir.join('none'), HOME: dir.path, NODE_EXTRA_CA_CERTS })
  const options = { uid: NOBODY, gid: NOBODY, cwd: dir.path, env, timeout: BUILD_TIMEOUT_MS }
  const metalman = async (...args: string[]) =>
    JSON.parse(await mustRun(dir.join('node'), ['bin/run.js', 'image', ...args, '--json'], options))
  const mirror = process.env.DEBIAN_MIRROR ? ['--mirror', process.env.DEBIAN_MIRROR] : []

  const [image] = await metalman('build', '--export', 'layout', ...mirror)
  expect(image).toMatchObject({ architecture: 'amd64', outcome: 'built', exported: `oci:${dir.join('layout')}` })
  expect(image.debian).toMatch(/^13\./)
  expect(await metalman('build')).toMatchObject([{ id: image.id, outcome: 'unchanged' }])

  await mustRun('skopeo', ['copy', '--all', `oci:${dir.join('layout')}:latest`, `oci:${dir.join('copy')}:latest`])
  const [pulled] = await metalman('pull', 'oci:copy')
  await mustRun('diff', ['--recursive', image.root, pulled.path])
})

async function unpackImage(architecture: 'amd64' | 'arm64') {
  const { root } = await defaultImage(architecture)
  const dir = await tempDir()
  const files = unpackInitrd(await readFile(join(root, 'initrd')))
  const regular = [...files].filter(([, { mode }]) => mode >> 12 === 0o10)
  await writeTree(dir.path, Object.fromEntries(regular.map(([name, { content }]) => [name, content])))
  for (const [name, { mode, content }] of files) {
    if (mode >> 12 === 0o04) await mkdir(dir.join(name), { recursive: true })
    if (mode >> 12 === 0o12) await symlink(String(content), dir.join(name))
    else await chmod(dir.join(name), mode)
  }
  const builtIn = [...files].filter(([name]) => name.endsWith('/modules.builtin'))
  const paths = [...files.keys(), ...builtIn.flatMap(([, { content }]) => String(content).split('\n'))]
  return { ...dir, root, names: paths.map((path) => basename(path, '.xz')) }
}

describe.each(['amd64', 'arm64'] as const)('the %s image', (architecture) => {
  let image: Awaited<ReturnType<typeof unpackImage>>
  beforeAll(async () => {
    image = await unpackImage(architecture)
  })
  afterAll(() => image[Symbol.asyncDispose]())

  test('has the drivers and firmware of common servers', () => {
    const drivers = 'i40e ice igb ixgbe mlx5_core bnxt_en tg3 qede nvme ahci sd_mod megaraid_sas mpt3sas smartpqi'
    const others = 'virtio_net virtio_blk virtio_scsi usb-storage xhci-pci mmc_block dm-mod raid1 vfat ext4 xfs btrfs'
    const modules = `${drivers} ${others} efivarfs`.split(' ').map((name) => `${name}.ko`)
    expect([...modules, 'ice.pkg', 'tg3.bin'].filter((name) => !image.names.includes(name))).toEqual([])
    expect(image.names.filter((name) => /^bnx2x-e2|^qed_init/.test(name)).length).toBeGreaterThan(1)
  })

  test('has a kernel and loaders that are signed UEFI programs for its processor', async () => {
    const programs = [...(await readFolder(image.root))].filter(([name]) => /\.efi$|^vmlinuz$/.test(name))
    expect(programs).toHaveLength(3)
    for (const [, content] of programs) {
      const header = content.readUInt32LE(0x3c)
      expect(content.readUInt16LE(header + 4)).toBe({ amd64: 0x8664, arm64: 0xaa64 }[architecture])
      const signatureBytes = content.readUInt32LE(header + 172)
      expect(signatureBytes).toBeGreaterThan(0)
    }
  })

  test('starts the installer on screen and serial port, and only when an install is requested', async () => {
    const lease = { mac: '52:54:00:00:00:01' }
    const context = { machine: machine('n1', lease, { architecture }), lease, serveUrl: 'http://192.0.2.1:8880/boot' }
    const render = async (name: string, installRequested: boolean) =>
      String(renderBootTemplate({ ...context, name, source: await readFile(join(image.root, name)), installRequested }))
    const consoles = `console=tty0 console=${architecture === 'amd64' ? 'ttyS0' : 'ttyAMA0'},115200`
    const kernelLine = `/boot/vmlinuz ${consoles} initrd=initrd metalman.url=${context.serveUrl} `
    const [grub, ipxe] = ['grub/grub.cfg.tmpl', 'boot.ipxe.tmpl']
    expect(await render(grub, true)).toContain(`linux (http,192.0.2.1:8880)${kernelLine}`)
    expect(await render(ipxe, true)).toContain(`kernel http://192.0.2.1:8880${kernelLine}`)
    for (const name of [grub, ipxe]) expect(await render(name, false)).not.toContain('vmlinuz')
    for (const requested of [true, false])
      await mustRun('grub-script-check', [], { input: await render(grub, requested) })
  })

  test('has the module lists that depmod makes', async () => {
    const [release] = await readdir(image.join('usr/lib/modules'))
    const read = async (name: string) => {
      const lines = (await readFile(image.join('usr/lib/modules', release!, name), 'utf8')).split('\n')
      return new Set(lines.filter((line) => !line.startsWith('#')).map((line) => line.split(' ').sort().join(' ')))
    }
    const ours = [await read('modules.dep'), await read('modules.alias')]
    await mustRun('depmod', ['--basedir', image.path, release!])
    expect(ours).toEqual([await read('modules.dep'), await read('modules.alias')])
  })
})

test("each of the installer's programs starts with only the initrd's libraries", async () => {
  await using image = await unpackImage('amd64')
  const list = await readFile(packagePath('templates/installer/programs.txt'), 'utf8')
  for (const program of ['/bin/sh', '/sbin/modprobe', ...list.match(/(?<=^\w\S* )\/\S*bin\/\S+/gm)!]) {
    // The plain flag has tpm2 start man, and hdparm does not know it.
    const flag = { tpm2: '--help=no-man', hdparm: '-h' }[program.replace(/.*\//, '')] ?? '--help'
    const answer = program.endsWith('/tpm2') ? /activatecredential/ : /usage/i
    const { stdout, stderr } = await run('chroot', [image.path, program, flag])
    expect(stdout + stderr).toMatch(answer)
  }
})
