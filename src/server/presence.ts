import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import { API_VERSION, SITE_LABEL } from '../api/resource.ts'
import type { ServerEndpoints, ServerRecord } from '../api/server-record.ts'
import { describeError } from '../common/errors.ts'
import type { Report } from '../common/report.ts'
import { retryOnConflict } from '../store/modify.ts'
import { serverRecordName } from '../store/servers.ts'
import type { Store } from '../store/store.ts'

const RENEW_MS = 5000
const LEASE_SECONDS = 15

export interface PresenceOptions {
  site: string
  /** Asked at every renewal, since this host's addresses can change. */
  endpoints: () => ServerEndpoints
  report: Report
}

/** Keeps the site's Server record fresh until disposal. A failure to write it never stops the serving. */
export async function announcePresence(store: Store, options: PresenceOptions): Promise<AsyncDisposable> {
  const { site, endpoints, report } = options
  const name = serverRecordName(site)
  const holderIdentity = `${hostname()}_${process.pid}_${randomUUID().slice(0, 8)}`
  let failing = false

  async function renew(): Promise<void> {
    const current = await store.get('Server', name)
    const resource: ServerRecord = {
      apiVersion: API_VERSION,
      kind: 'Server',
      metadata: current?.metadata ?? { name, labels: site ? { [SITE_LABEL]: site } : undefined },
      spec: {
        holderIdentity,
        renewTime: new Date().toISOString(),
        leaseDurationSeconds: LEASE_SECONDS,
        ...endpoints(),
      },
    }
    await store.commit([{ action: current ? 'update' : 'create', resource }])
  }

  async function release(): Promise<void> {
    const current = await store.get('Server', name)
    if (current?.spec.holderIdentity !== holderIdentity) return
    await store.commit([{ action: 'update', resource: { ...current, spec: { ...current.spec, released: true } } }])
  }

  async function write(change: () => Promise<void>): Promise<void> {
    try {
      await retryOnConflict(change)
      failing = false
    } catch (error) {
      const message = `cannot record this server in the store, so commands will not find it: ${describeError(error)}`
      if (!failing) report({ service: 'store', type: 'not-recorded', level: 'warn', message })
      failing = true
    }
  }

  await write(renew)
  let renewing: Promise<void> | undefined
  const timer = setInterval(() => {
    renewing ??= write(renew).finally(() => (renewing = undefined))
  }, RENEW_MS)
  return {
    async [Symbol.asyncDispose]() {
      clearInterval(timer)
      await renewing
      await write(release)
    },
  }
}
