// `npm run bench` runs every benchmark; `npm run bench -- NAME...` runs those named.
import { formatTable } from '../src/ui/views/table.ts'
import type { Finding } from './finding.ts'

const BENCHMARKS: Record<string, () => Promise<{ run: () => Promise<Finding[]> }>> = {
  startup: () => import('./startup.ts'),
  ignition: () => import('./ignition.ts'),
  write: () => import('./write.ts'),
  power: () => import('./power.ts'),
  scan: () => import('./scan.ts'),
  waiting: () => import('./waiting.ts'),
  fleet: () => import('./fleet.ts'),
  import: () => import('./import.ts'),
  pipeline: () => import('./pipeline/index.ts'),
  images: () => import('./storm/images.ts'),
  shortcuts: () => import('./storm/shortcuts.ts'),
  storm: () => import('./storm/index.ts'),
}

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS)
const findings: Finding[] = []
for (const name of names) {
  const load = BENCHMARKS[name]
  if (!load) throw new Error(`there is no benchmark "${name}"; choose from ${Object.keys(BENCHMARKS).join(', ')}`)
  console.error(`running ${name}`)
  findings.push(...(await (await load()).run()))
}

const rows = findings.map(({ work, ours, peer, result, goal, met }) => [
  work,
  ours,
  peer,
  result,
  goal,
  met ? 'yes' : 'NO',
])
console.log(formatTable(['WORK', 'METALMAN', 'PEER', 'RESULT', 'GOAL', 'MET'], rows))
process.exitCode = findings.every(({ met }) => met) ? 0 : 1
