import { copyFile, cp, mkdir, readdir, readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { debianArchive } from './debian.ts'
import { tempDir } from './files.ts'
import { cachedFixture } from './fixture-cache.ts'
import { mustRun } from './process.ts'

const SOURCES = fileURLToPath(new URL('../fixtures/netboot', import.meta.url))

// Debian 12's signed GRUB cannot fetch over HTTP, and its iPXE dates from 2019.
const SUITE = 'trixie'
const PACKAGES = ['busybox-static', 'ipxe', 'shim-signed', 'grub-efi-amd64-signed']
const LOADERS = {
  'undionly.kpxe': 'usr/lib/ipxe/undionly.kpxe',
  'snponly.efi': 'usr/lib/ipxe/snponly.efi',
  'ipxe.lkrn': 'usr/lib/ipxe/ipxe.lkrn',
  'shimx64.efi': 'usr/lib/shim/shimx64.efi.signed',
  'grubx64.efi': 'usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed',
}
const IMAGE_FILES = {
  ipxe: ['undionly.kpxe', 'snponly.efi', 'vmlinuz', 'initrd'],
  signed: ['shimx64.efi', 'grubx64.efi', 'vmlinuz', 'initrd'],
}

async function packInitramfs(busybox: string, output: string) {
  await using tree = await tempDir()
  await mkdir(tree.join('bin'))
  await copyFile(busybox, tree.join('bin/busybox'))
  await copyFile(join(SOURCES, 'init'), tree.join('init'))
  // Left uncompressed: an emulated CPU downloads faster than it inflates.
  await mustRun('cpio', ['-o', '-H', 'newc', '-O', output], { cwd: tree.path, input: 'bin\nbin/busybox\ninit\n' })
}

async function buildBootFiles(folder: string) {
  await using archive = await debianArchive(SUITE)
  await using root = await tempDir()
  await archive.unpack([...PACKAGES, await archive.resolve('linux-image-cloud-amd64')], root.path)
  for (const [name, path] of Object.entries(LOADERS)) await copyFile(root.join(path), join(folder, name))
  const kernel = (await readdir(root.join('boot'))).find((name) => name.startsWith('vmlinuz-'))!
  await copyFile(root.join('boot', kernel), join(folder, 'vmlinuz'))
  await packInitramfs(root.join('usr/bin/busybox'), join(folder, 'initrd'))
}

/** A folder of Debian's boot loaders, its signed kernel `vmlinuz`, and an `initrd` that prints the kernel line. */
export async function bootFiles() {
  const recipe = [new URL(import.meta.url), join(SOURCES, 'init')].map((file) => readFile(file, 'utf8'))
  return cachedFixture('boot-files', await Promise.all(recipe), buildBootFiles)
}

/** A temporary netboot image that boots through iPXE, or through signed shim and GRUB. */
export async function netbootImage(kind: keyof typeof IMAGE_FILES) {
  const files = await bootFiles()
  const image = await tempDir()
  await cp(join(SOURCES, kind), image.path, { recursive: true })
  for (const name of IMAGE_FILES[kind]) await copyFile(join(files, name), image.join(name))
  return image
}
