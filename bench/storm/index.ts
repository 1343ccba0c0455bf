// A boot storm: metalman with its default settings and 10,000 machines, and then the peers, one server at a time.
import { megabytesOf } from '../cpu.ts'
import { type Finding, median } from '../finding.ts'
import { compared, FEW, MANY, measured, metalman } from './measure.ts'
import { atftpd, dnsmasq, kea, nginx, tftpdHpa } from './peers.ts'
import { openRack, type Rack, type Result } from './rack.ts'

const ROUNDS = 3

type Figures = Result & { megabytes?: number; startSeconds?: number }

/** Every server once. */
async function round(rack: Rack, number: number): Promise<Record<string, Figures>> {
  await using small = await metalman(rack, FEW, number)
  const fewDhcp = { ...(await rack.load('dhcp', FEW)), startSeconds: small.startSeconds }
  await small.stop()
  const theirStorm = await measured(rack, 'storm', dnsmasq(rack, MANY), nginx(rack))
  await using large = await metalman(rack, MANY, number)
  const result = await rack.load('storm', MANY)
  const megabytes = await megabytesOf(large.pid)
  const ours = {
    storm: { ...result, megabytes, startSeconds: large.startSeconds },
    tftp: await rack.load('tftp', MANY),
    http: await rack.load('http', MANY),
    dhcp: await rack.load('dhcp', MANY),
    atftp: await rack.load('atftp', MANY),
    lockstep: await rack.load('atftp-lockstep', MANY),
    wrk: await rack.load('wrk', MANY),
    perfdhcp: await rack.load('perfdhcp', MANY),
  }
  await large.stop()
  return {
    ...ours,
    fewDhcp,
    theirStorm,
    kea: await measured(rack, 'dhcp', kea(rack, MANY)),
    nginx: await measured(rack, 'http', nginx(rack)),
    atftpd: await measured(rack, 'tftp', atftpd(rack)),
    theirAtftp: await measured(rack, 'atftp', atftpd(rack)),
    theirLockstep: await measured(rack, 'atftp-lockstep', atftpd(rack)),
    theirWrk: await measured(rack, 'wrk', nginx(rack)),
    theirPerfdhcp: await measured(rack, 'perfdhcp', kea(rack, MANY)),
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
    compared('perfdhcp', '/s', 2, of('perfdhcp'), { Kea: of('theirPerfdhcp') }),
    compared('32 atftp, windows of 4', 'MB/s', 1.2, of('atftp'), { atftpd: of('theirAtftp') }),
    compared('32 atftp, no window', 'MB/s', 1.2, of('lockstep'), { atftpd: of('theirLockstep') }),
    compared('wrk', 'MB/s', 1, of('wrk'), { nginx: of('theirWrk') }),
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
