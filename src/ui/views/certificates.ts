import type { NodeCertificate } from '../../rollouts/certs/check.ts'
import { formatTable } from './table.ts'

const DAY_MS = 86_400_000

export function certificateTable(certificates: NodeCertificate[]): string {
  const rows = certificates.map(({ node, name, expiresAt, renewedBy }) => {
    const days = Math.floor((Date.parse(expiresAt) - Date.now()) / DAY_MS)
    return [node, name, expiresAt.replace('.000', ''), days < 0 ? 'expired' : `${days}d`, renewedBy]
  })
  return formatTable(['NODE', 'CERTIFICATE', 'EXPIRES', 'LEFT', 'RENEWED-BY'], rows)
}
