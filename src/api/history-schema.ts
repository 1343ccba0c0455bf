// Who ran which command, and what it changed.
import { z } from 'zod'
import type { API_VERSION, ObjectMeta } from './resource.ts'

export const historySpec = z.object({
  at: z.string(),
  user: z.string(),
  /** The host that the command was typed on. */
  from: z.string(),
  /** The account and the address that sshd saw, which the caller cannot choose. */
  ssh: z.object({ account: z.string(), address: z.string() }).optional(),
  /** With the secrets taken out. */
  command: z.string(),
  changes: z.array(
    z.object({ action: z.enum(['created', 'changed', 'deleted']), kind: z.string(), names: z.array(z.string()) }),
  ),
  /** Absent while the command runs, and if it was killed. */
  exitCode: z.number().optional(),
})

export interface HistoryEntry {
  apiVersion: typeof API_VERSION
  kind: 'HistoryEntry'
  metadata: ObjectMeta
  spec: z.infer<typeof historySpec>
}

export type Asker = Pick<HistoryEntry['spec'], 'user' | 'from' | 'ssh'>
