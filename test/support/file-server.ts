import { readdirSync, readlinkSync } from 'node:fs'
import { tempDir } from './files.ts'
import { until } from './wait.ts'

/** A resolver over a temporary folder, with what it was asked and what was reported. Other values are lookups. */
export async function fileFixture(entries: Record<string, any>) {
  const isFile = (value: any) => typeof value === 'string' || Buffer.isBuffer(value)
  const dir = await tempDir(Object.fromEntries(Object.entries(entries).filter(([, value]) => isFile(value))))
  const events: any[] = []
  const requests: any[] = []
  const isOurs = (fd: string) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`).startsWith(dir.path)
    } catch {
      return false
    }
  }
  const openFiles = () => readdirSync('/proc/self/fd').filter(isOurs).length
  return {
    dir,
    events,
    requests,
    openFiles,
    report: (event: any) => void events.push(event),
    resolve: async (request: any) => {
      requests.push(request)
      const entry = entries[request.path] ?? { kind: 'missing', type: 'no-such-file', reason: 'not in the image' }
      return { machine: 'n1', ...(isFile(entry) ? { kind: 'file', path: dir.join(request.path) } : entry) }
    },
    event: (type: string) =>
      until(
        () => `a ${type} event among ${JSON.stringify(events)}`,
        () => events.find((event) => event.type === type),
        4000,
      ),
    filesClosed: () => until('the served files to be closed', () => openFiles() === 0, 4000),
  }
}

/** Joins a fixture and the server that was started on it, so that one `await using` ends both. */
export function withServer(
  fixture: Awaited<ReturnType<typeof fileFixture>>,
  server: { port: number } & AsyncDisposable,
) {
  const stop = () => server[Symbol.asyncDispose]()
  return {
    ...fixture,
    port: server.port,
    stop,
    async [Symbol.asyncDispose]() {
      await stop()
      await fixture.dir[Symbol.asyncDispose]()
    },
  }
}
