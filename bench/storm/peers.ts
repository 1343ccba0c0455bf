// Debian's servers, each set up for speed: no lease file, no ping and no log of requests.
import { writeFile } from 'node:fs/promises'
import { debianArchive } from '../../test/support/debian.ts'
import { cachedFixture } from '../../test/support/fixture-cache.ts'
import type { Started } from '../../test/support/process.ts'
import { until } from '../../test/support/wait.ts'
import { leases, type Rack } from './rack.ts'
import { SERVER } from './stock.ts'

async function listening(rack: Rack, port: number, program: string, words: string[], env = {}): Promise<Started> {
  const child = rack.namespace.start(program, words, { env: { ...process.env, ...env } })
  const isBound = async (): Promise<boolean> =>
    (await rack.namespace.mustRun('ss', ['-Hlntu', `sport = :${port}`])) !== ''
  await until(() => `${program}, which said: ${child.output()}`, isBound, 120_000, 100)
  return child
}

export async function kea(rack: Rack, machines: number): Promise<Started> {
  const reservations = leases(machines).map(({ mac, ip }) => ({ 'hw-address': mac, 'ip-address': ip }))
  const Dhcp4 = {
    'interfaces-config': { interfaces: ['eth0'], 'dhcp-socket-type': 'udp' },
    'lease-database': { type: 'memfile', persist: false },
    'multi-threading': { 'enable-multi-threading': true, 'thread-pool-size': 2, 'packet-queue-size': 256 },
    'host-reservation-identifiers': ['hw-address'],
    'reservations-out-of-pool': true,
    subnet4: [{ id: 1, subnet: '10.1.0.0/16', 'next-server': SERVER, 'boot-file-name': 'loader', reservations }],
    loggers: [{ name: 'kea-dhcp4', severity: 'WARN', output_options: [{ output: 'stderr' }] }],
  }
  await writeFile(rack.path('kea.json'), JSON.stringify({ Dhcp4 }))
  const env = { KEA_PIDFILE_DIR: rack.path(), KEA_LOCKFILE_DIR: 'none' }
  return listening(rack, 67, 'kea-dhcp4', ['-c', rack.path('kea.json')], env)
}

export async function dnsmasq(rack: Rack, machines: number): Promise<Started> {
  await writeFile(
    rack.path('hosts'),
    leases(machines)
      .map(({ mac, ip }) => `${mac},${ip}\n`)
      .join(''),
  )
  const dhcp = [
    '--dhcp-range=10.1.0.0,static,255.255.0.0',
    `--dhcp-hostsfile=${rack.path('hosts')}`,
    '--dhcp-boot=loader',
  ]
  const quick = ['--leasefile-ro', '--no-ping', '--quiet-dhcp', '--quiet-tftp', `--dhcp-lease-max=${machines}`]
  const tftp = ['--enable-tftp', `--tftp-root=${rack.path('boot')}`, '--tftp-max=2000']
  const child = await listening(rack, 67, 'dnsmasq', [
    '--no-daemon',
    '--conf-file=/dev/null',
    '--port=0',
    ...dhcp,
    ...quick,
    ...tftp,
  ])
  await child.waitFor(/read .*hosts/, 120_000)
  return child
}

export function atftpd(rack: Rack): Promise<Started> {
  const words = ['--daemon', '--no-fork', '--no-multicast', '--maxthread=200', '--verbose=0', '--user=nobody.nogroup']
  return listening(rack, 69, 'atftpd', [...words, '--logfile=/dev/null', rack.path('boot')])
}

/** Unpacked, since its package and atftpd's cannot be installed together. */
export async function tftpdHpa(rack: Rack): Promise<Started> {
  const tree = await cachedFixture('tftpd-hpa', ['bookworm'], async (folder) => {
    await using archive = await debianArchive('bookworm')
    await archive.unpack(['tftpd-hpa'], folder)
  })
  return listening(rack, 69, `${tree}/usr/sbin/in.tftpd`, [
    '--foreground',
    '--ipv4',
    '--user',
    'nobody',
    '--secure',
    rack.path('boot'),
  ])
}

export async function nginx(rack: Rack): Promise<Started> {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${rack.path(name)};`,
  )
  const lines = [
    `daemon off; worker_processes auto; pid ${rack.path('nginx.pid')}; events { worker_connections 4096; }`,
    `http { access_log off; sendfile on; tcp_nopush on; ${temporary.join(' ')}`,
    `server { listen 8880 backlog=4096 reuseport; root ${rack.path('boot')}; } }`,
  ]
  await writeFile(rack.path('nginx.conf'), lines.join('\n'))
  return listening(rack, 8880, 'nginx', ['-e', 'stderr', '-c', rack.path('nginx.conf')])
}
