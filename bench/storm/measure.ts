// What the benchmarks of packets share.
import { existsSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { BIN, cleanEnvironment } from '../../test/support/cli.ts'
import { mustRun, type Started } from '../../test/support/process.ts'
import { startServePxe } from '../../test/support/serve.ts'
import { type Finding } from '../finding.ts'
import { leases, type Rack, type Result } from './rack.ts'

export const [FEW, MANY] = [1000, 10_000]

export async function metalman(
  rack: Rack,
  machines: number,
  roundNumber: number,
  env: Record<string, string> = {},
): Promise<Started & { startSeconds: number }> {
  const [stateDir, file] = [rack.path(`state-${machines}-${roundNumber}`), rack.path('rack.csv')]
  await writeFile(file, ['mac,ip', ...leases(machines).map(({ mac, ip }) => `${mac},${ip}/16`)].join('\n'))
  const words = [BIN, 'machine', 'import', file, '--netboot-image', `dir:${rack.path('boot')}`]
  if (!existsSync(stateDir)) await mustRun(process.execPath, words, { env: cleanEnvironment(stateDir) })
  const startedAt = performance.now()
  const server = await startServePxe({ stateDir, namespace: rack.namespace, env })
  return { ...server, startSeconds: (performance.now() - startedAt) / 1000 }
}

export async function measured(
  rack: Rack,
  work: Parameters<Rack['load']>[0],
  ...starting: Promise<Started>[]
): Promise<Result> {
  const servers = await Promise.all(starting)
  try {
    return await rack.load(work, MANY)
  } finally {
    await Promise.all(servers.map((server) => server.stop()))
  }
}

export function compared(
  work: string,
  unit: string,
  goal: number,
  ours: Result,
  peers: Record<string, Result>,
): Finding {
  const shown = ({ rate, failures }: Result): string =>
    failures ? `failed: ${failures[0]}` : `${rate.toFixed(0)} ${unit}`
  const ratio = ours.rate / Math.max(...Object.values(peers).map(({ rate, failures }) => (failures ? 0 : rate)))
  const peer = Object.entries(peers)
    .map(([name, result]) => `${name} ${shown(result)}`)
    .join(', ')
  const met = !ours.failures && Number.isFinite(ratio) && ratio >= goal
  return { work, ours: shown(ours), peer, result: `${ratio.toFixed(2)} times`, goal: `at least ${goal}`, met }
}
