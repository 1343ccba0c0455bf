// Each shortcut of the system-call layer, against the same server with that one turned off.
import { type Shortcut, SHORTCUTS } from '../../src/net/shortcuts.ts'
import { type Finding, median } from '../finding.ts'
import { compared, FEW, metalman } from './measure.ts'
import { openRack, type Result, type Work } from './rack.ts'

const ROUNDS = 2
const LEAST_GAIN = 1.15
const WORK: Record<Shortcut, Work[]> = {
  sendfile: ['wrk'],
  'tftp-segments': ['atftp', 'tftp'],
  'tftp-send': ['atftp', 'tftp'],
  'tftp-receive': ['atftp', 'tftp'],
  'dhcp-send': ['perfdhcp', 'dhcp'],
  'dhcp-receive': ['perfdhcp', 'dhcp'],
}

export async function run(): Promise<Finding[]> {
  await using rack = await openRack()
  const results = new Map<string, Result[]>()
  for (let round = 0; round < ROUNDS; round++) {
    for (const off of [undefined, ...SHORTCUTS]) {
      await using _server = await metalman(rack, FEW, 0, off && { METALMAN_SHORTCUTS_OFF: off })
      for (const work of new Set(off ? WORK[off] : Object.values(WORK).flat())) {
        results.set(`${off} ${work}`, [...(results.get(`${off} ${work}`) ?? []), await rack.load(work, FEW)])
      }
    }
  }
  const of = (off: Shortcut | undefined, work: Work): Result => {
    const all = results.get(`${off} ${work}`) ?? []
    const failures = all.find((one) => one.failures)?.failures ?? null
    return { rate: median(all.map(({ rate }) => rate)), seconds: NaN, p99: NaN, failures }
  }
  return SHORTCUTS.flatMap((shortcut) => {
    const findings = WORK[shortcut].map((work) => {
      const unit = work.includes('dhcp') ? '/s' : 'MB/s'
      return compared(`${shortcut}, by ${work}`, unit, LEAST_GAIN, of(undefined, work), { without: of(shortcut, work) })
    })
    const met = findings.some((finding) => finding.met)
    return findings.map((finding) => ({ ...finding, goal: `${finding.goal}, with either client`, met }))
  })
}
