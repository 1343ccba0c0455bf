// Operators who make every mistake, at random. METALMAN_SEEDS=1,2,3 tries other histories.
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { startFleet } from '../support/fleet.ts'

const SEEDS = (process.env.METALMAN_SEEDS ?? '2').split(',').map(Number)
const [SERVERS, NAMES, STEPS] = [8, 6, 60]

function dice(seed: number) {
  const rolls = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 2000 })
  let next = 0
  return (sides: number) => rolls[next++ % rolls.length] % sides
}

test.each(SEEDS)(
  'with seed %i, only what was shown is wiped, once',
  async (seed) => {
    const [below, pause] = [dice(seed), dice(seed + 1)]
    const args = [
      '--operation-netboot-timeout',
      '4s',
      '--operation-write-timeout',
      '4s',
      '--operation-max-attempts',
      '2',
    ]
    await using fleet = await startFleet({
      size: SERVERS,
      args: [...args, '--operation-first-boot-timeout', '4s', '--max-installs', '3'],
      stepMs: () => pause(500),
    })
    const { boxes, metalman } = fleet
    const anyName = () => `n${1 + below(NAMES)}`
    const sound = () => boxes.slice(0, NAMES).map((box) => ({ nic: box, bmc: box.bmc }))
    let sheet = sound()
    const rows = () => sheet.map(({ nic, bmc }, index) => fleet.rowOf(`n${index + 1}`, nic, bmc))
    /** By operation uid: the MACs that its command showed as to be wiped. */
    const shown = new Map<string, { macs: Set<string>; isRepave: boolean }>()
    const history: string[] = []

    async function noting(command: Promise<{ stdout: string }>, isRepave: boolean) {
      const printed = JSON.parse((await command).stdout || '[]')
      const names = (printed.machines ?? printed).flatMap(({ name, wipes }) => (wipes ? name : []))
      const machines = (await fleet.store().list('Machine')).filter(({ metadata }) => names.includes(metadata.name))
      const macs = new Set(machines.map(({ spec }) => spec.host.netboot.dhcpLeases[0].mac))
      for (const { metadata } of await fleet.store().list('MachineOperation')) {
        if (!shown.has(metadata.uid)) shown.set(metadata.uid, { macs, isRepave })
      }
    }
    const provision = () => noting(fleet.import('--provision --json', rows()), false)
    const repave = (scope: string) => noting(metalman(`machine repave ${scope} --yes --json`), true)
    const mistakes = {
      provision,
      repaveOne: () => repave(anyName()),
      repaveAll: () => repave('-l rack=a --max-unavailable 2'),
      async slipRows() {
        sheet = [{ nic: boxes[NAMES], bmc: boxes[NAMES].bmc }, ...sound().slice(0, -1)]
        await provision()
      },
      async swapBmcs() {
        const [one, other] = [sheet[below(NAMES)], sheet[below(NAMES)]]
        ;[one.bmc, other.bmc] = [other.bmc, one.bmc]
        await provision()
      },
      async takeSpare() {
        const spare = boxes[NAMES + below(SERVERS - NAMES)]
        sheet[below(NAMES)] = { nic: spare, bmc: spare.bmc }
        await fleet.import('', rows())
      },
      async mendSheet() {
        sheet = sound()
        await provision()
      },
      async cancelOrResume() {
        const open = (await fleet.store().list('MachineOperation')).filter(({ status }) => !status?.completedAt)
        const verb = ['cancel', 'delete', 'resume'][below(3)]
        await metalman(`operation ${verb} ${open[below(open.length)]?.metadata.name} --yes`)
      },
      kill: () => fleet.restart(),
      backUp: () => metalman('state backup backup.json.gz'),
      restore: () => fleet.restore('backup.json.gz'),
      loseState: () => fleet.restart(fleet.loseState).then(provision),
      wait: () => sleep(2000),
    }

    await provision()
    await mistakes.backUp()
    for (let step = 0; step < STEPS; step++) {
      const [name, make] = Object.entries(mistakes)[below(Object.keys(mistakes).length)]
      history.push(name)
      await make()
    }
    await fleet.idle()

    const faults = boxes.flatMap(({ mac, wipes }) =>
      wipes.flatMap(({ mark, over }, index) => {
        const request = shown.get(mark.split(' ')[0])
        if (!request?.macs.has(mac)) return `${mac} was wiped for ${mark}, and was never shown`
        if (over && !request.isRepave) return `--provision wrote ${mark} over ${over}`
        const wasFinished = wipes.slice(0, index + 1).some((earlier) => earlier.over === mark)
        return wasFinished ? `${mac} was installed twice for ${mark}` : []
      }),
    )
    expect(faults.length > 0 ? [...faults, history.join(' ')] : []).toEqual([])
    // Or it would have proved nothing.
    expect(boxes.flatMap(({ wipes }) => wipes).length).toBeGreaterThan(NAMES / 2)
  },
  600_000,
)
