// A rack of slow BMCs, some of them hanging, is power-cycled by the real command line.
import { isDeepStrictEqual } from 'node:util'
import type { MachineOperation } from '../src/api/operation-schema.ts'
import { openStore } from '../src/store/open.ts'
import { BMC_SECRET, bmcSpec, startBmc } from '../test/support/bmc.ts'
import { metalmanIn } from '../test/support/cli.ts'
import { tempDir } from '../test/support/files.ts'
import { machine } from '../test/support/machines.ts'
import { startServePxe } from '../test/support/serve.ts'
import { type Finding, median } from './finding.ts'

const MACHINES = 500
const HANGING_EVERY = 20
const REPLY_DELAY_MS = 200
/** 30 s in all for a hanging BMC, as the command gives it, and the pause between the attempts. */
const OPERATION_LIMITS = ['--operation-power-action-timeout=15s', '--operation-max-attempts=2']
const GOAL_SECONDS = 60
/** Room for noise. Waiting behind a hanging BMC would add its whole time limit. */
const GOAL_RATIO = 1.25

/** Cycles every machine, and gives the names of those reported as failed, and when the command began. */
type Cycle = (stateDir: string) => Promise<{ failed: string[]; startedAt: number }>

interface Measurement {
  seconds: number
  /** For each healthy BMC, the time until it heard the last of metalman. */
  finishes: number[]
  faults: string[]
}

async function timedJson(stateDir: string, line: string): Promise<{ output: unknown; startedAt: number }> {
  const startedAt = performance.now()
  const { stdout, stderr } = await metalmanIn(stateDir)([...line.split(' '), '--yes', '--json'])
  if (!stdout) throw new Error(`metalman ${line} gave no result:\n${stderr}`)
  return { output: JSON.parse(stdout), startedAt }
}

const byCommand: Cycle = async (stateDir) => {
  const line = `machine power -l rack=a cycle --concurrency ${MACHINES} --timeout 30s`
  const { output, startedAt } = await timedJson(stateDir, line)
  const results = output as { name: string; power?: string }[]
  return { failed: results.filter(({ power }) => power !== 'On').map(({ name }) => name), startedAt }
}

const byOperation: Cycle = async (stateDir) => {
  const limits = [`--operation-max-concurrent-machines=${MACHINES}`, ...OPERATION_LIMITS]
  await using _server = await startServePxe({ stateDir, args: limits })
  const { output, startedAt } = await timedJson(stateDir, 'operation create reboot -l rack=a --wait')
  const targets = (output as MachineOperation).status?.targets ?? []
  return { failed: targets.filter(({ phase }) => phase !== 'Complete').map(({ machineRef }) => machineRef), startedAt }
}

async function startHost(index: number, hangs: boolean): Promise<Host> {
  const heard = { lastAt: Number.NaN }
  const onRequest = (): void => void (heard.lastAt = performance.now())
  const bmc = await startBmc({ on: true, behaviours: hangs ? ['hangs'] : [], replyDelayMs: REPLY_DELAY_MS, onRequest })
  return { name: `n${String(index).padStart(3, '0')}`, hangs, bmc, heard }
}

interface Host {
  name: string
  hangs: boolean
  bmc: Awaited<ReturnType<typeof startBmc>>
  heard: { lastAt: number }
}

async function register(stateDir: string, hosts: Host[]): Promise<void> {
  const machines = hosts.map(({ name, bmc }) => {
    const mac = `52:54:00:00:0${name.slice(1, 2)}:${name.slice(2)}`
    return machine(name, { mac }, { redfish: bmcSpec(bmc) }, { labels: { rack: 'a' } })
  })
  await using store = await openStore({ stateDir })
  await store.commit([BMC_SECRET, ...machines].map((resource) => ({ action: 'create', resource })))
}

async function measure(cycle: Cycle, withHangers: boolean): Promise<Measurement> {
  await using folder = await tempDir()
  const hosts: Host[] = []
  try {
    for (let index = 0; index < MACHINES; index++) {
      hosts.push(await startHost(index, withHangers && index % HANGING_EVERY === 0))
    }
    await register(folder.path, hosts)
    const { failed, startedAt } = await cycle(folder.path)
    const seconds = (performance.now() - startedAt) / 1000
    const healthy = hosts.filter(({ hangs }) => !hangs)
    const hanging = hosts.filter(({ hangs }) => hangs).map(({ name }) => name)
    const faults = isDeepStrictEqual(failed, hanging) ? [] : [`reported as failed: ${failed.join(', ')}`]
    for (const { name, bmc } of healthy) {
      const { powerLog, sessions } = bmc.state
      if (powerLog.length !== 2 || powerLog[1] !== 'On None') faults.push(`${name} went through: ${powerLog.join()}`)
      if (sessions.size > 0) faults.push(`${name} has a session left open`)
    }
    return { seconds, finishes: healthy.map(({ heard }) => (heard.lastAt - startedAt) / 1000), faults }
  } finally {
    for (const { bmc } of hosts) await bmc[Symbol.asyncDispose]()
  }
}

async function compare(work: string, cycle: Cycle): Promise<Finding> {
  const calm = await measure(cycle, false)
  const troubled = await measure(cycle, true)
  const faults = [...calm.faults, ...troubled.faults]
  for (const fault of faults) console.error(`${work}: ${fault}`)
  const ratio = Math.max(...troubled.finishes) / Math.max(...calm.finishes)
  const spread = ({ finishes }: Measurement): string =>
    `median ${median(finishes).toFixed(1)} s, last ${Math.max(...finishes).toFixed(1)} s`
  return {
    work: `${work}, ${MACHINES} BMCs`,
    ours: `healthy: ${spread(troubled)}`,
    peer: `none hanging: ${spread(calm)}`,
    result: `${troubled.seconds.toFixed(1)} s, ${ratio.toFixed(2)}x, ${faults.length} faults`,
    goal: `${GOAL_SECONDS} s, ${GOAL_RATIO}x, 0`,
    met: troubled.seconds <= GOAL_SECONDS && ratio <= GOAL_RATIO && faults.length === 0,
  }
}

export async function run(): Promise<Finding[]> {
  return [await compare('machine power', byCommand), await compare('operation', byOperation)]
}
