// Loads by other people's clients, since our own could flatter our server.
import type { Namespace } from '../../test/support/netns.ts'
import type { Result } from './rack.ts'

export const [SERVER, RELAY] = ['10.77.0.1', '10.1.255.254']
const SECONDS = 5

type Load = (clients: Namespace, machines: number) => Promise<number>

function figureIn(output: string, pattern: RegExp): number {
  const [, figure] = pattern.exec(output) ?? []
  if (figure === undefined) throw new Error(output)
  return Number(figure)
}

/** Each loop prints a line for each whole read of 4 MB. */
function atftp(windowSize: number): Load {
  const options = `--option 'blksize 1468'${windowSize > 1 ? ` --option 'windowsize ${windowSize}'` : ''}`
  const read = `atftp ${options} --get --remote-file 4 --local-file /dev/null ${SERVER} >/dev/null 2>&1`
  const loop = `while ((\${EPOCHREALTIME/./} < end)); do ${read} && echo read || echo failed; done`
  const script = `end=$((\${EPOCHREALTIME/./} + ${SECONDS}000000)); for _ in {1..32}; do ${loop} & done; wait`
  return async (clients) => {
    const began = performance.now()
    const lines = (await clients.mustRun('bash', ['-c', script])).trim().split('\n')
    if (lines.includes('failed')) throw new Error('an atftp failed')
    return (lines.length * 4 * 1000) / (performance.now() - began)
  }
}

const LOADS = {
  atftp: atftp(4),
  'atftp-lockstep': atftp(1),
  async wrk(clients): Promise<number> {
    const output = await clients.mustRun('wrk', [
      '-t2',
      '-c64',
      `-d${SECONDS}s`,
      '--timeout=60s',
      `http://${SERVER}:8880/64`,
    ])
    if (/Non-2xx/.test(output)) throw new Error(output)
    return (
      (figureIn(output, /Transfer\/sec: +([\d.]+)[GM]B/) * (/sec: +[\d.]+GB/.test(output) ? 2 ** 30 : 2 ** 20)) / 1e6
    )
  },
  /** It sends as fast as it can, and ends with 3 since some get no answer. */
  async perfdhcp(clients, machines): Promise<number> {
    const words = [
      '-4',
      '-l',
      RELAY,
      '-b',
      'mac=02:00:00:00:00:00',
      '-R',
      String(machines),
      '-p',
      String(SECONDS),
      SERVER,
    ]
    const { stdout, stderr } = await clients.run('perfdhcp', words)
    return figureIn(stdout + stderr, /^Rate: ([\d.]+) 4-way/m)
  },
} satisfies Record<string, Load>

export type StockWork = keyof typeof LOADS

export const isStock = (work: string): work is StockWork => work in LOADS

export function stockLoad(clients: Namespace, work: StockWork, machines: number): Promise<Result> {
  return LOADS[work](clients, machines).then(
    (rate) => ({ rate, seconds: SECONDS, p99: NaN, failures: null }),
    (error: unknown) => ({ rate: 0, seconds: SECONDS, p99: NaN, failures: [String(error)] }),
  )
}
