// A boot storm: metalman with its default settings and 10,000 machines, and then the peers, one server at a time.
import { readFile, writeFile } from 'node:fs/promises'
import { BIN, cleanEnvironment } from '../../test/support/cli.ts'
import { mustRun, type Started } from '../../test/support/process.ts'
import { startServePxe } from '../../test/support/serve.ts'
import { type Finding, median } from '../finding.ts'
import { atftpd, dnsmasq, kea, nginx, tftpdHpa } from './peers.ts'
import { leases, openRack, type Rack, type Result } from './rack.ts'

const [FEW, MANY] = [1000, 10_000]
const ROUNDS = 3

type Figures = Result & { megabytes?: number; startSeconds?: number }

async function metalman(
  rack: Rack,
  machines: number,
  roundNumber: number,
): Promise<Started & { startSeconds: number }> {
  const [stateDir, file] = [rack.path(`state-${machines}-${roundNumber}`), rack.path('rack.csv')]
  await writeFile(file, ['mac,ip', ...leases(machines).map(({ mac, ip }) => `${mac},${ip}/16`)].join('\n'))
  const words = [BIN, 'machine', 'import', file, '--netboot-image', `dir:${rack.path('boot')}`]
  await mustRun(process.execPath, words, { env: cleanEnvironment(stateDir) })
  const startedAt = performance.now()
  const server = await startServePxe({ stateDir, namespace: rack.namespace })
  return { ...server, startSeconds: (performance.now() - startedAt) / 1000 }
}

async function measured(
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

function compared(work: string, unit: string, goal: number, ours: Result, peers: Record<string, Result>): Finding {
  const shown = ({ rate, failures }: Result): string =>
    failures ? `failed: ${failures[0]}` : `${rate.toFixed(0)} ${unit}`
  const ratio = ours.rate / Math.max(...Object.values(peers).map(({ rate, failures }) => (failures ? 0 : rate)))
  const peer = Object.entries(peers)
    .map(([name, result]) => `${name} ${shown(result)}`)
    .join(', ')
  const met = !ours.failures && Number.isFinite(ratio) && ratio >= goal
  return { work, ours: shown(ours), peer, result: `${ratio.toFixed(2)} times`, goal: `at least ${goal}`, met }
}

/** Every server once. */
async function round(rack: Rack, number: number): Promise<Record<string, Figures>> {
  await using small = await metalman(rack, FEW, number)
  const fewDhcp = { ...(await rack.load('dhcp', FEW)), startSeconds: small.startSeconds }
  await small.stop()
  const theirStorm = await measured(rack, 'storm', dnsmasq(rack, MANY), nginx(rack))
  await using large = await metalman(rack, MANY, number)
  const result = await rack.load('storm', MANY)
  const megabytes = Number(/VmHWM:\s*(\d+)/.exec(await readFile(`/proc/${large.pid}/status`, 'utf8'))?.[1]) / 1000
  const ours = {
    storm: { ...result, megabytes, startSeconds: large.startSeconds },
    tftp: await rack.load('tftp', MANY),
    http: await rack.load('http', MANY),
    dhcp: await rack.load('dhcp', MANY),
  }
  await large.stop()
  return {
    ...ours,
    fewDhcp,
    theirStorm,
    kea: await measured(rack, 'dhcp', kea(rack, MANY)),
    nginx: await measured(rack, 'http', nginx(rack)),
    atftpd: await measured(rack, 'tftp', atftpd(rack)),
    tftpdHpa: await measured(rack, 'tftp', tftpdHpa(rack)),
    dnsmasq: await measured(rack, 'dhcp', dnsmasq(rack, MANY)),
  }
}

/** The median of each figure, and every failure. */
function summary(rounds: Record<string, Figures>[], name: string): Required<Figures> {
  const all = rounds.flatMap((results) => results[name] ?? [])
  const of = (figure: Exclude<keyof Figures, 'failures'>): number => median(all.map((one) => one[figure] ?? NaN))
  const failures = all.flatMap((one) => one.failures ?? [])
  return {
    seconds: of('seconds'),
    rate: of('rate'),
    p99: of('p99'),
    megabytes: of('megabytes'),
    startSeconds: of('startSeconds'),
    failures: failures.length > 0 ? failures : null,
  }
}

export async function run(): Promise<Finding[]> {
  await using rack = await openRack()
  const rounds: Record<string, Figures>[] = []
  while (rounds.length < ROUNDS) rounds.push(await round(rack, rounds.length))
  const of = (name: string): Required<Figures> => summary(rounds, name)
  const [storm, theirStorm, dhcp, fewDhcp] = [of('storm'), of('theirStorm'), of('dhcp'), of('fewDhcp')]
  const outcome = ({ seconds, failures }: Result): string => `${seconds.toFixed(1)} s, ${failures?.length ?? 0} failed`
  const growth = storm.startSeconds / fewDhcp.startSeconds
  return [
    compared('relayed DHCP exchanges', '/s', 2, dhcp, { Kea: of('kea'), dnsmasq: of('dnsmasq') }),
    compared('32 TFTP reads', 'MB/s', 1.2, of('tftp'), { atftpd: of('atftpd'), 'tftpd-hpa': of('tftpdHpa') }),
    compared('64 HTTP clients', 'MB/s', 1, of('http'), { nginx: of('nginx') }),
    {
      work: '1,000 machines at once',
      ours: outcome(storm),
      peer: `dnsmasq with nginx ${outcome(theirStorm)}`,
      result: `${(theirStorm.seconds / storm.seconds).toFixed(2)} times`,
      goal: 'none fails, and sooner',
      met: !storm.failures && storm.seconds < theirStorm.seconds,
    },
    {
      work: 'DHCP p99 meanwhile',
      ours: `${storm.p99.toFixed(0)} ms`,
      peer: `${theirStorm.p99.toFixed(0)} ms`,
      result: '-',
      goal: 'under 100 ms',
      met: storm.p99 < 100,
    },
    {
      work: 'peak memory meanwhile',
      ours: `${storm.megabytes.toFixed(0)} MB`,
      peer: '-',
      result: '-',
      goal: 'under 400 MB',
      met: storm.megabytes < 400,
    },
    compared('DHCP, 10,000 machines', '/s', 0.8, dhcp, { '1,000 machines': fewDhcp }),
    {
      work: 'start, 10,000 machines',
      ours: `${storm.startSeconds.toFixed(1)} s`,
      peer: `1,000 machines ${fewDhcp.startSeconds.toFixed(1)} s`,
      result: `${growth.toFixed(1)} times`,
      goal: 'at most 10',
      met: growth <= 10,
    },
  ]
}
