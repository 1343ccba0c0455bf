import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { debianArchive, MIRROR } from './debian.ts'
import { tempDir } from './files.ts'
import { cachedFixture } from './fixture-cache.ts'
import { mustRun } from './process.ts'

const RECIPES = fileURLToPath(new URL('./images', import.meta.url))
const BUILD_TIMEOUT_MS = 30 * 60_000

const recipes = (...names: string[]) => Promise.all(names.map((name) => readFile(join(RECIPES, name), 'utf8')))

async function follow(recipe: string, ...args: string[]) {
  await mustRun(join(RECIPES, recipe), args, { timeout: BUILD_TIMEOUT_MS })
}

/**
 * A raw disk of 40 MiB that boots by BIOS, UEFI or Secure Boot from a virtio disk. It prints
 * `tiny system: booted from disk as HOST (end)`, sends cloud-init's last event, and obeys the power button.
 */
export async function tinyDiskImage() {
  const folder = await cachedFixture('tiny-disk', await recipes('disk.sh', 'tiny-disk.sh', 'tiny-init'), async (to) => {
    await using archive = await debianArchive('trixie')
    await using tree = await tempDir()
    const kernel = await archive.resolve('linux-image-cloud-amd64')
    await archive.unpack([kernel, 'busybox-static', 'shim-signed', 'grub-efi-amd64-signed'], tree.path)
    await follow('tiny-disk.sh', tree.path, join(to, 'tiny.raw'))
  })
  return join(folder, 'tiny.raw')
}

/** The root folder of a Debian 13 with systemd, sshd, cloud-init, netplan, Ignition and nmcli. Do not write to it. */
export async function debianTree() {
  const build = (folder: string) => follow('debian-tree.sh', MIRROR, join(folder, 'root'))
  return join(await cachedFixture('debian-tree', await recipes('debian-tree.sh'), build), 'root')
}

/** A raw disk of 3 GiB with `debianTree()` as its root. It boots by BIOS, UEFI or Secure Boot from a virtio disk. */
export async function debianDiskImage(provisioner: 'cloud-init' | 'ignition') {
  const recipe = await recipes('debian-tree.sh', 'disk.sh', 'debian-disk.sh', 'debian-init')
  const build = async (to: string) => follow('debian-disk.sh', await debianTree(), join(to, 'debian.raw'), provisioner)
  return join(await cachedFixture(`debian-${provisioner}`, recipe, build), 'debian.raw')
}
