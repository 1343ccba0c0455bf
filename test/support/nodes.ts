import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { fileURLToPath } from 'node:url'
import { run } from './cli.ts'
import { debianArchive } from './debian.ts'
import { debianTree } from './disk-images.ts'
import { tempDir, writeTree } from './files.ts'
import type { Namespace } from './netns.ts'
import { mustRun, start } from './process.ts'
import { diskLine, fieldsOf } from './scripted-installer.ts'
import { until } from './wait.ts'

const SCRIPTS = fileURLToPath(new URL('./node-scripts', import.meta.url))
const SEEDS = { ignition: ['config.ign'], 'cloud-init': ['meta-data', 'user-data', 'vendor-data'] }

/** Plays the installer from inside the host's network, writing nothing, and gives the first-boot files by name. */
export async function playInstaller(host: Namespace, serveUrl: string) {
  const curl = ['--silent', '--fail-with-body', '--noproxy', '*']
  const askForTicket = async () => {
    const { status, stdout } = await host.run('curl', [...curl, `${serveUrl}/install/ticket`])
    return status === 0 && fieldsOf(stdout)
  }
  const ticket = await until('a ticket', askForTicket, 300_000)
  await using dir = await tempDir({ ca: atob(ticket.ca), header: `Authorization: Bearer ${ticket.token}` })
  const access = [...curl, '--cacert', dir.join('ca'), '--header', `@${dir.join('header')}`]
  const ask = (path: string, body?: string) =>
    host.mustRun('curl', [...access, ...(body ? ['--data-binary', body] : []), `${ticket.url}/install/${path}`])
  const { provisioner } = fieldsOf(await ask('plan', diskLine('sda', 'S1')))
  const seed: Record<string, string> = {}
  for (const name of SEEDS[provisioner]) seed[name] = await ask(`config/${name}`)
  await ask('report', 'stage=written')
  return seed
}

/**
 * Debian's systemd in namespaces of its own, on the host's kernel, at its first boot with those files.
 * `packages` are added to its image.
 */
export async function bootNode(host: Namespace, seed: Record<string, string>, packages: string[] = []) {
  const tree = await debianTree()
  const disk = await tempDir({ 'upper/boot.sh': await readFile(`${SCRIPTS}/boot.sh`), cgroups: '' })
  await writeTree(disk.join('upper/seed'), seed)
  if (packages.length > 0) {
    await using archive = await debianArchive('trixie')
    await archive.unpack(packages, disk.join('upper'))
  }
  let boots = 0
  function boot() {
    const enter = [`${SCRIPTS}/enter.sh`, tree, disk.path, `${host.name}-${boots++}`, 'bash', '/boot.sh']
    const started = start('nsenter', [`--net=/run/netns/${host.name}`, ...enter])
    // In a PID namespace, that is what a reboot comes to.
    void started.exited.then(
      () => void (outer = !stopping && existsSync(disk.join('upper/rebooting')) ? boot() : outer),
    )
    return started
  }
  let stopping: Promise<void> | undefined
  let outer = boot()
  const firstProcess = async () => (await readFile(`/proc/${outer.pid}/task/${outer.pid}/children`, 'utf8')).trim()

  /** Runs a shell command on the node, and resolves whatever its exit status. */
  async function shell(command: string) {
    if (!outer.isRunning()) throw new Error(`the node has stopped:\n${outer.output()}`)
    const env = { PATH: '/opt/bin:/usr/sbin:/usr/bin' }
    return run('nsenter', ['--target', await firstProcess(), '--all', 'bash', '-c', command], { env })
  }

  async function stop() {
    await outer.stop('SIGKILL')
    const cgroups = (await readFile(disk.join('cgroups'), 'utf8')).split('\n').filter(Boolean)
    const isGone = async (path: string) =>
      (await run('find', [path, '-depth', '-type', 'd', '-delete'])) && (await run('test', ['-e', path])).status !== 0
    for (const path of cgroups) await until(`${path} to be removed`, () => isGone(path))
    await mustRun('rm', ['-rf', disk.path])
  }

  await until('systemd', async () => (await shell('test -d /run/systemd/system')).status === 0, 120_000, 250).catch(
    (error) => stop().then(() => Promise.reject(error)),
  )

  return {
    shell,
    /** Its output, which must be a success. */
    async sh(command: string) {
      const { status, stdout, stderr } = await shell(command)
      if (status !== 0) throw new Error(`${command} ended with ${status}:\n${stdout}${stderr}`)
      return stdout.trim()
    },
    async diagnosis() {
      if (!outer.isRunning()) return outer.output()
      const logs =
        'for unit in metalman-join metalman-vip kubelet; do journalctl -u $unit -o cat -n 40; done; systemctl --failed'
      return (await shell(logs)).stdout
    },
    [Symbol.asyncDispose]: () => (stopping ??= stop()),
  }
}

export type Node = Awaited<ReturnType<typeof bootNode>>
