// A boot storm: metalman with its default settings and 10,000 machines, and then the peers, one server at a time.
import { readFile, writeFile } from 'node:fs/promises'
import { BIN, cleanEnvironment } from '../../test/support/cli.ts'
import { mustRun, type Started } from '../../test/support/process.ts'
import { startServePxe } from '../../test/support/serve.ts'
import type { Finding } from '../finding.ts'
import { atftpd, dnsmasq, kea, nginx, tftpdHpa } from './peers.ts'
import { leases, openRack, type Rack, type Result } from './rack.ts'

const [FEW, MANY] = [1000, 10_000]

async function metalman(rack: Rack, machines: number): Promise<Started & { startSeconds: number }> {
  const [stateDir, file] = [rack.path(`state-${machines}`), rack.path('rack.csv')]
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

export async function run(): Promise<Finding[]> {
  await using rack = await openRack()
  await using small = await metalman(rack, FEW)
  const fewDhcp = await rack.load('dhcp', FEW)
  await small.stop()
  await using large = await metalman(rack, MANY)
  const storm = await rack.load('storm', MANY)
  const megabytes = Number(/VmHWM:\s*(\d+)/.exec(await readFile(`/proc/${large.pid}/status`, 'utf8'))?.[1]) / 1000
  const [tftp, http, dhcp] = [
    await rack.load('tftp', MANY),
    await rack.load('http', MANY),
    await rack.load('dhcp', MANY),
  ]
  await large.stop()

  const theirStorm = await measured(rack, 'storm', dnsmasq(rack, MANY), nginx(rack))
  const outcome = ({ seconds, failures }: Result): string => `${seconds.toFixed(1)} s, ${failures?.length ?? 0} failed`
  const growth = large.startSeconds / small.startSeconds
  return [
    compared('relayed DHCP exchanges', '/s', 2, dhcp, {
      Kea: await measured(rack, 'dhcp', kea(rack, MANY)),
      dnsmasq: await measured(rack, 'dhcp', dnsmasq(rack, MANY)),
    }),
    compared('32 TFTP reads', 'MB/s', 1.2, tftp, {
      atftpd: await measured(rack, 'tftp', atftpd(rack)),
      'tftpd-hpa': await measured(rack, 'tftp', tftpdHpa(rack)),
    }),
    compared('64 HTTP clients', 'MB/s', 1, http, { nginx: await measured(rack, 'http', nginx(rack)) }),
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
      ours: `${megabytes.toFixed(0)} MB`,
      peer: '-',
      result: '-',
      goal: 'under 400 MB',
      met: megabytes < 400,
    },
    compared('DHCP, 10,000 machines', '/s', 0.8, dhcp, { '1,000 machines': fewDhcp }),
    {
      work: 'start, 10,000 machines',
      ours: `${large.startSeconds.toFixed(1)} s`,
      peer: `1,000 machines ${small.startSeconds.toFixed(1)} s`,
      result: `${growth.toFixed(1)} times`,
      goal: 'at most 10',
      met: growth <= 10,
    },
  ]
}
