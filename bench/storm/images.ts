// 200 installers each fetch an image of 1 GiB, and then the same ranges from nginx.
import { randomBytes } from 'node:crypto'
import { appendFile, mkdir, rename, writeFile } from 'node:fs/promises'
import { openStore } from '../../src/store/open.ts'
import { BIN, cleanEnvironment } from '../../test/support/cli.ts'
import { mustRun } from '../../test/support/process.ts'
import { smallDisk } from '../../test/support/scripted-installer.ts'
import { startServePxe } from '../../test/support/serve.ts'
import { until } from '../../test/support/wait.ts'
import { megabytesOf } from '../cpu.ts'
import { type Finding } from '../finding.ts'
import { compared } from './measure.ts'
import { nginx } from './peers.ts'
import { leases, openRack } from './rack.ts'

const MACHINES = 200
const [PIECES, PIECE_BYTES] = [33, 32 * 2 ** 20]
const MOST_GROWTH_MB = 100

export async function run(): Promise<Finding[]> {
  await using rack = await openRack()
  const [image, sheet, stateDir] = [rack.path('disk.raw'), rack.path('rack.csv'), rack.path('state')]
  await writeFile(image, smallDisk())
  for (let piece = 0; piece < PIECES; piece++) await appendFile(image, randomBytes(PIECE_BYTES))
  await writeFile(rack.path('boot', 'metadata.yaml'), 'dhcpBootImageName: loader\ninstaller: metalman\n')
  await writeFile(sheet, ['mac,ip', ...leases(MACHINES).map(({ mac, ip }) => `${mac},${ip}/16`)].join('\n'))
  await using server = await startServePxe({ stateDir, namespace: rack.namespace })
  const images = ['--image', image, '--netboot-image', `dir:${rack.path('boot')}`]
  await mustRun(process.execPath, [BIN, 'machine', 'import', sheet, ...images, '--provision'], {
    env: cleanEnvironment(stateDir),
  })
  await using store = await openStore({ stateDir })
  const areArmed = async (): Promise<boolean> =>
    (await store.list('Machine')).every(({ status }) => status?.install?.stage === 'Netbooting')
  await until('the installs', areArmed, 600_000, 1000)

  const before = await megabytesOf(server.pid, 'VmRSS')
  // Resets the peak, which preparing the image has raised.
  await writeFile(`/proc/${server.pid}/clear_refs`, '5')
  const ours = await rack.load('images', MACHINES)
  const peak = await megabytesOf(server.pid)
  await server.stop()
  await mkdir(rack.path('boot', 'install', 'files'), { recursive: true })
  await rename(image, rack.path('boot', 'install', 'files', 'data'))
  await using _peer = await nginx(rack)
  return [
    compared(`${MACHINES} installers, 1 GiB each`, 'MB/s', 1, ours, { nginx: await rack.load('images', MACHINES) }),
    {
      work: 'memory meanwhile',
      ours: `${before.toFixed(0)} MB before, ${peak.toFixed(0)} MB at most`,
      peer: '-',
      result: `${(peak - before).toFixed(0)} MB more`,
      goal: `under ${MOST_GROWTH_MB} MB more`,
      met: peak - before < MOST_GROWTH_MB,
    },
  ]
}
