// 500 slow BMCs on loopback addresses are found and read by the real command line.
import { OpenResources } from '../src/server/resources.ts'
import { BMC_LOGIN, startBmc } from '../test/support/bmc.ts'
import { metalmanIn } from '../test/support/cli.ts'
import { tempDir } from '../test/support/files.ts'
import type { Finding } from './finding.ts'

const BMCS = 500
const REPLY_DELAY_MS = 200
const GOAL_SECONDS = 30

export async function run(): Promise<Finding[]> {
  await using resources = new OpenResources()
  const folder = resources.add(await tempDir())
  let port: number | undefined
  for (let index = 1; index <= BMCS; index++) {
    const address = `127.0.${8 + (index >> 8)}.${index % 256}`
    port = resources.add(await startBmc({ address, port, replyDelayMs: REPLY_DELAY_MS })).port
  }

  async function scan(range: string): Promise<{ seconds: number; read: number }> {
    const startedAt = performance.now()
    const line = `machine scan ${range} --port ${port} --bmc-username ${BMC_LOGIN.username} --bmc-password-stdin --json`
    const { stdout } = await metalmanIn(folder.path)(line.split(' '), { input: BMC_LOGIN.password })
    const read = (JSON.parse(stdout) as { serial?: string }[]).filter(({ serial }) => serial).length
    return { seconds: (performance.now() - startedAt) / 1000, read }
  }

  const [one, all] = [await scan('127.0.8.1'), await scan('127.0.8.0/23')]
  return [
    {
      work: `machine scan, ${BMCS} BMCs`,
      ours: `${all.seconds.toFixed(1)} s, ${all.read} read`,
      peer: `one BMC: ${one.seconds.toFixed(1)} s`,
      result: `${(all.seconds / one.seconds).toFixed(1)}x`,
      goal: `${GOAL_SECONDS} s`,
      met: all.seconds < GOAL_SECONDS && all.read === BMCS,
    },
  ]
}
