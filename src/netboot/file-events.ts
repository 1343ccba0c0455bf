// How TFTP and HTTP word the outcome of a request for a boot file.
import type { Level, ServerEvent } from '../common/report.ts'
import type { Outcome } from '../net/content.ts'
import type { FileLookup, FileRequest } from './contracts.ts'

// GRUB abandons files as a matter of course, once it has read their headers.
const OUTCOME_LEVELS: Record<Outcome['type'], Level> = {
  sent: 'info',
  probe: 'debug',
  aborted: 'info',
  stalled: 'warn',
  'read-failed': 'error',
}

export function outcomeEvent(request: FileRequest, machine: string | undefined, outcome: Outcome): ServerEvent {
  const { type, bytes, size, reason } = outcome
  const { protocol: service, path, clientAddress: address } = request
  const event = { service, type, level: OUTCOME_LEVELS[type], machine, address }
  if (type === 'probe') return { ...event, message: `told the size of ${path} (${size} bytes)` }
  if (type === 'sent') return { ...event, bytes, message: `sent ${path} (${bytes} bytes)`, facts: { path } }
  const progress = size === undefined ? `${bytes}` : `${bytes} of ${size}`
  return { ...event, bytes, message: `${path} stopped after ${progress} bytes: ${reason}` }
}

/** Optional files that shim, iPXE, GRUB and PXELINUX look for at every boot. */
const ROUTINE_MISSES = [
  /(^|\/)(revocations\w*\.efi|shim_certificate\w*\.efi|autoexec\.ipxe)$/i,
  /(^|\/)(grub\.cfg-[\w-]+|(command|fs|crypto|terminal)\.lst)$/,
  /(^|\/)pxelinux\.cfg\/[\da-f-]+$/i,
]

export function missEvent(request: FileRequest, miss: Extract<FileLookup, { reason: string }>): ServerEvent {
  const routine = ROUTINE_MISSES.some((pattern) => pattern.test(request.path))
  const levels = { missing: routine ? 'debug' : 'warn', pending: 'info', failed: 'error' } as const
  return {
    service: request.protocol,
    type: miss.type,
    level: levels[miss.kind],
    message: `did not send ${request.path || '/'}: ${miss.reason}`,
    machine: miss.machine,
    address: request.clientAddress,
  }
}
