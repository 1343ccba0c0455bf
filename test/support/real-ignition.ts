import { mkdir, symlink } from 'node:fs/promises'
import { join } from 'node:path'
import { debianArchive } from './debian.ts'
import { cachedFixture } from './fixture-cache.ts'
import { tempDir } from './files.ts'
import { start } from './process.ts'
import type { Namespace } from './netns.ts'

const SUITE = 'bookworm'
const PROGRAM = 'usr/lib/dracut/modules.d/30ignition/ignition'

// Ignition reads the kernel's command line and keeps its state in /run: it gets its own of both.
const IN_PRIVATE_MOUNTS = 'mount -t tmpfs tmpfs /run && mount --bind "$1" /proc/cmdline && shift && exec "$@"'

export async function ignitionProgram() {
  const root = await cachedFixture('ignition', [SUITE], async (folder) => {
    await using archive = await debianArchive(SUITE)
    await archive.unpack(['ignition'], folder)
  })
  return join(root, PROGRAM)
}

/** A machine at first boot, as Debian's Ignition sees it: `config` is its user data and `root` its disk. */
export async function firstBoot(config: string, namespace?: Pick<Namespace, 'start'>) {
  const program = await ignitionProgram()
  const dir = await tempDir({
    'user.ign': config,
    cmdline: 'ignition.firstboot ignition.platform.id=metal\n',
    // Debian's build always relabels for SELinux, which has no bearing on what is tested.
    'root/etc/selinux/config': 'SELINUX=disabled\nSELINUXTYPE=none\n',
    'root/etc/selinux/none/contexts/files/file_contexts': '/.* <<none>>\n',
  })
  await mkdir(dir.join('bin'))
  await symlink('/bin/true', dir.join('bin/setfiles'))
  const env = { PATH: `${dir.join('bin')}:${process.env.PATH}`, IGNITION_SYSTEM_CONFIG_DIR: dir.path }
  const flags = [
    '--platform=metal',
    '--log-to-stdout',
    `--root=${dir.join('root')}`,
    `--config-cache=${dir.join('fetched.json')}`,
    `--state-file=${dir.join('state.json')}`,
  ]
  const isolated = ['--mount', 'sh', '-c', IN_PRIVATE_MOUNTS, 'sh', dir.join('cmdline'), program, ...flags]

  return {
    root: dir.join('root'),
    fetched: dir.join('fetched.json'),
    stage: (name: 'fetch' | 'files') =>
      (namespace?.start ?? start)('unshare', [...isolated, `--stage=${name}`], { env }),
    [Symbol.asyncDispose]: dir[Symbol.asyncDispose],
  }
}
