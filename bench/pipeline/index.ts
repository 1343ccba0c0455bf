// The whole way from a sheet to installed servers. BENCH_CASES, a regular expression, chooses among the rows.
import { writeFile } from 'node:fs/promises'
import { BMC_SECRET, bmcSpec } from '../../test/support/bmc.ts'
import { tempDir } from '../../test/support/files.ts'
import { machine } from '../../test/support/machines.ts'
import { smallDisk } from '../../test/support/scripted-installer.ts'
import { BIN, cpuOfNode } from '../cpu.ts'
import { type Finding, median } from '../finding.ts'
import { type Case, installRack } from './install-rack.ts'
import { addressOf, macOf } from './installer.ts'

const GOAL = { cpuTimes: 2, megabytes: 400, p99Ms: 1000, idleApplySeconds: 10 }
const SIZES = { sqlite: [100, 1000, 5000], kubernetes: [100, 1000] }

const CASES: Case[] = [
  ...(['sqlite', 'kubernetes'] as const).flatMap((store) =>
    SIZES[store].flatMap((machines) =>
      (['provision', 'repave'] as const).flatMap((way) =>
        [false, true].map((isWideOpen) => ({ machines, way, store, isWideOpen })),
      ),
    ),
  ),
  { machines: 1000, way: 'provision', store: 'sqlite', isWideOpen: true, isStarved: true },
]

function nameOf({ machines, way, store, isWideOpen, isStarved }: Case): string {
  return `${machines} ${way} ${store} ${isStarved ? 'starved' : isWideOpen ? 'open' : 'default'}`
}

const emptyNodeMs = (): number => median(Array.from({ length: 21 }, () => cpuOfNode(['-e', '0'])))

async function measure(run: Case): Promise<Finding> {
  const { milliseconds, retries, wipes, seconds, cpuMs, megabytes, faults } = await installRack(run)
  for (const fault of faults.slice(0, 3)) console.error(fault)
  const [each, peer] = [cpuMs / run.machines, emptyNodeMs()]
  const p99 = milliseconds.sort((one, other) => one - other)[Math.floor(milliseconds.length * 0.99)] ?? NaN
  const once = wipes.filter((count) => count === 1).length
  const isQuick = each / peer < GOAL.cpuTimes && p99 < GOAL.p99Ms && retries === 0
  return {
    work: nameOf(run),
    ours: `${each.toFixed(0)} ms CPU each, ${megabytes.toFixed(0)} MB, p99 ${p99.toFixed(0)} ms, ${retries} retries`,
    peer: `node -e 0: ${peer.toFixed(0)} ms`,
    result: `${(each / peer).toFixed(2)}x; ${once} once, ${faults.length} faults, ${seconds.toFixed(0)} s`,
    goal: run.isStarved ? 'all once' : `${GOAL.cpuTimes}x, ${GOAL.megabytes} MB, ${GOAL.p99Ms} ms, all once`,
    met: once === run.machines && faults.length === 0 && (run.isStarved || (isQuick && megabytes < GOAL.megabytes)),
  }
}

async function idleApply(count: number): Promise<Finding> {
  await using dir = await tempDir({ 'disk.raw': smallDisk() })
  const machines = Array.from({ length: count }, (_, index): unknown => {
    const lease = { mac: macOf(index), ipv4: addressOf(index), subnetMask: '255.0.0.0' }
    const netboot = { image: './disk.raw', redfish: bmcSpec({ url: `https://${addressOf(index)}:1` }) }
    return machine(`n${index}`, lease, netboot, { labels: { rack: 'a' } })
  })
  const { stringify } = await import('yaml')
  await writeFile(dir.join('rack.yaml'), [BMC_SECRET, ...machines].map((one) => stringify(one)).join('---\n'))
  const metalman = (...words: string[]): number => cpuOfNode([BIN, ...words, '--state-dir', dir.join('state')])
  metalman('apply', '-f', dir.join('rack.yaml'))
  metalman('machine', 'mark-installed', '-l', 'rack=a')
  const [ours, peer] = [metalman('apply', '-f', dir.join('rack.yaml'), '--provision'), emptyNodeMs()]
  return {
    work: `${count} apply with nothing to do`,
    ours: `${(ours / 1000).toFixed(1)} s CPU`,
    peer: `node -e 0: ${peer.toFixed(0)} ms`,
    result: `${(ours / peer).toFixed(0)}x`,
    goal: `${GOAL.idleApplySeconds} s`,
    met: ours < GOAL.idleApplySeconds * 1000,
  }
}

export async function run(): Promise<Finding[]> {
  const chosen = new RegExp(process.env.BENCH_CASES ?? '')
  const findings: Finding[] = []
  for (const one of CASES.filter((each) => chosen.test(nameOf(each)))) {
    findings.push(await measure(one))
    // The whole takes hours.
    console.error(Object.values(findings.at(-1) ?? {}).join(' | '))
  }
  for (const count of [1000, 10_000]) if (chosen.test(`${count} apply`)) findings.push(await idleApply(count))
  return findings
}
