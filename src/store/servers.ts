import { createHash } from 'node:crypto'
import type { ServerEndpoints } from '../api/server-record.ts'
import type { Store } from './store.ts'

/** A site's name may hold capitals and underscores, which a resource's may not. */
export function serverRecordName(site: string): string {
  if (site === '') return 'default'
  return /^[a-z\d-]+$/.test(site) ? `site-${site}` : `site.${createHash('sha256').update(site).digest('hex')}`
}

/** Whether a server runs for the site, and where it is or last was. A killed one counts until its lease runs out. */
export async function findServer(store: Store, site: string): Promise<ServerEndpoints & { running: boolean }> {
  const record = await store.get('Server', serverRecordName(site))
  if (!record) return { running: false }
  const { httpUrl, httpsUrl, tlsNames, renewTime, leaseDurationSeconds, released } = record.spec
  const running = !released && Math.abs(Date.now() - Date.parse(renewTime)) < leaseDurationSeconds * 1000
  return { running, httpUrl, httpsUrl, tlsNames }
}
