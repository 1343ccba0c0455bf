// One run from a sheet to installed servers, by the real command line and a real serve-pxe.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readFile, writeFile } from 'node:fs/promises'
import { packagePath } from '../../src/common/package-files.ts'
import { errorMessage } from '../../src/common/errors.ts'
import { sleep, untilStopped } from '../../src/common/wait.ts'
import { BMC_LOGIN } from '../../test/support/bmc.ts'
import { BIN, metalmanIn } from '../../test/support/cli.ts'
import { tempDir } from '../../test/support/files.ts'
import { smallDisk } from '../../test/support/scripted-installer.ts'
import { startServePxe } from '../../test/support/serve.ts'
import { startStoreCluster } from '../../test/support/store-cluster.ts'
import { megabytesOf } from '../cpu.ts'
import type { BmcMessage } from './bmcs.ts'
import { addressOf, install, macOf, type Tally } from './installer.ts'

const TICK_MS = 10
const LIMIT_MS = 2 * 3_600_000

export interface Case {
  machines: number
  way: 'provision' | 'repave'
  store: 'sqlite' | 'kubernetes'
  /** Otherwise --max-installs and --operation-max-concurrent-machines have their defaults. */
  isWideOpen: boolean
  /** The server gets a fifth of a core, and the installers are the first release's. */
  isStarved?: boolean
}

export interface Outcome extends Tally {
  seconds: number
  cpuMs: number
  megabytes: number
  faults: string[]
}

async function cpuMsOf(pid: number): Promise<number> {
  const fields = (await readFile(`/proc/${pid}/stat`, 'utf8')).split(') ')[1]?.split(' ') ?? []
  return (Number(fields[11]) + Number(fields[12])) * TICK_MS
}

function starve(pid: number): AsyncDisposable {
  const stop = new AbortController()
  const starving = untilStopped(stop.signal, async () => {
    for (;;) {
      process.kill(pid, 'SIGSTOP')
      await sleep(80, stop.signal).finally(() => process.kill(pid, 'SIGCONT'))
      await sleep(20, stop.signal)
    }
  })
  return {
    [Symbol.asyncDispose](): Promise<void> {
      stop.abort()
      return starving
    },
  }
}

export async function installRack({ machines, way, store, isWideOpen, isStarved = false }: Case): Promise<Outcome> {
  await using dir = await tempDir({
    'boot/metadata.yaml': 'dhcpBootImageName: shim.efi\ninstaller: metalman\n',
    'boot/shim.efi': 'loader',
    'disk.raw': smallDisk(),
  })
  await using cluster = store === 'kubernetes' ? await startStoreCluster() : undefined
  const rack = fork(packagePath('bench', 'pipeline', 'bmcs.ts'), [String(machines)])
  using _bmcs = { [Symbol.dispose]: (): void => void rack.kill() }
  const [{ urls }] = (await once(rack, 'message')) as [{ urls: string[] }]
  const rows = urls.map((url, index) => [`n${index}`, macOf(index), `${addressOf(index)}/8`, url].join())
  await writeFile(dir.join('rack.csv'), ['name,mac,ip,bmc', ...rows].join('\n'))

  const stateDir = dir.join('state')
  const args = isWideOpen ? ['--max-installs=100000', '--operation-max-concurrent-machines=2000'] : []
  const { BENCH_PROFILES: profiles } = process.env
  const command = [process.execPath, ...(profiles ? ['--cpu-prof', `--cpu-prof-dir=${profiles}`] : []), BIN]
  await using server = await startServePxe({ stateDir, args, command, env: await cluster?.environmentOf('metalman') })
  const tally: Tally = { milliseconds: [], retries: 0, wipes: [] }
  const faults: string[] = []
  rack.on('message', (message: BmcMessage) => {
    if (!('netboots' in message)) return
    install((server.summary as { serveUrl: string }).serveUrl, message.netboots, tally, isStarved).catch(
      (error: unknown) => faults.push(errorMessage(error)),
    )
  })

  const options = {
    cwd: dir.path,
    input: BMC_LOGIN.password,
    timeout: LIMIT_MS,
    env: await cluster?.environmentOf('person'),
  }
  const login = `--bmc-username ${BMC_LOGIN.username} --bmc-password-stdin`
  const register = `machine import rack.csv --image ./disk.raw --netboot-image dir:boot --label rack=a ${login}`
  const lines =
    way === 'provision' ? [`${register} --provision --wait`] : [register, 'machine repave -l rack=a --yes --wait']
  const [began, cpuBefore] = [performance.now(), await cpuMsOf(server.pid)]
  await using _starved = isStarved ? starve(server.pid) : undefined
  for (const line of lines) {
    const { status, stderr } = await metalmanIn(stateDir)(line.split(' '), options)
    if (status !== 0) faults.push(stderr.slice(-2000))
  }
  const seconds = (performance.now() - began) / 1000
  const megabytes = await megabytesOf(server.pid)
  return { ...tally, seconds, cpuMs: (await cpuMsOf(server.pid)) - cpuBefore, megabytes, faults }
}
