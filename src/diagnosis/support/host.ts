// What the host itself can tell: how it and its servers are set up, and their logs.
import { execFile } from 'node:child_process'
import { createReadStream } from 'node:fs'
import { readFile, stat } from 'node:fs/promises'
import { hostname, networkInterfaces, release, totalmem } from 'node:os'
import { text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import type { ServerRecord } from '../../api/server-record.ts'
import { errorCode, errorMessage } from '../../common/errors.ts'
import { identityOf } from '../../common/process-identity.ts'

const MAX_LOG_BYTES = 8 * 2 ** 20
const JOURNAL_LINES = 20_000
const JOURNAL_LIMITS = { timeout: 20_000, maxBuffer: 64 * 2 ** 20 }
const SETTING = /^(?:METALMAN_|(?:HTTPS?|NO)_PROXY$)/i

/** A log, or why there is none. */
export type Gathered = { text: string } | { fault: string }

/** Undefined unless it runs on this host, and this user may look at it. */
async function commandLineOf({ spec }: ServerRecord): Promise<string | undefined> {
  const identity = spec.process?.split('|')[1] ?? ''
  const pid = Number.parseInt(identity)
  if (!pid || identityOf(pid) !== identity) return undefined
  return (await readFile(`/proc/${pid}/cmdline`, 'utf8')).replaceAll('\0', ' ').trim()
}

export async function describeHost(servers: ServerRecord[], env: NodeJS.ProcessEnv): Promise<object> {
  const addresses = Object.entries(networkInterfaces()).map(
    ([name, all = []]) => [name, all.map(({ cidr }) => cidr)] as const,
  )
  const lines = await Promise.all(servers.map((server) => commandLineOf(server).catch(() => undefined)))
  return {
    name: hostname(),
    system: `${process.platform} ${release()} ${process.arch}`,
    node: process.version,
    memoryBytes: totalmem(),
    addresses: Object.fromEntries(addresses),
    environment: Object.entries(env).flatMap(([name, value]) => (SETTING.test(name) ? `${name}=${value}` : [])),
    servers: lines.filter(Boolean),
  }
}

/** Whole lines only, since half a secret would not be recognised. */
export function endOfLog(log: string, isCut: boolean = log.length > MAX_LOG_BYTES): string {
  return isCut ? log.slice(-MAX_LOG_BYTES).replace(/^.*\n?/, '') : log
}

/** Undefined if there is no such file. */
export async function readLogEnd(path: string): Promise<Gathered | undefined> {
  try {
    const start = Math.max(0, (await stat(path)).size - MAX_LOG_BYTES)
    return { text: endOfLog(await text(createReadStream(path, { start })), start > 0) }
  } catch (error) {
    return errorCode(error) === 'ENOENT' ? undefined : { fault: errorMessage(error) }
  }
}

export async function readJournal(unit: string, env: NodeJS.ProcessEnv): Promise<Gathered> {
  const args = [`--unit=${unit}`, `--lines=${JOURNAL_LINES}`, '--output=short-iso', '--utc', '--quiet', '--no-pager']
  try {
    const { stdout } = await promisify(execFile)('journalctl', args, { ...JOURNAL_LIMITS, env })
    return stdout ? { text: endOfLog(stdout) } : { fault: `it has nothing of unit "${unit}" that this user may read` }
  } catch (error) {
    return { fault: errorCode(error) === 'ENOENT' ? 'this host has no journalctl' : errorMessage(error).trim() }
  }
}
