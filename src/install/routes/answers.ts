// Answers that an install shares with a rescue and an erasure.
import { specOf } from '../../api/machine.ts'
import type { Machine } from '../../api/machine-schema.ts'
import { ensureServerAuthority } from '../../store/server-authority.ts'
import { formatFields } from '../wire.ts'
import type { InstallExchange } from './context.ts'

/** Virtual media carries the token itself, which then need not cross the network in the clear. */
export async function ticketFields(
  exchange: Pick<InstallExchange, 'store' | 'machine' | 'token' | 'httpsUrl' | 'serverAddress'>,
): Promise<Record<string, string | number | undefined>> {
  const { store, machine, token, httpsUrl, serverAddress } = exchange
  return {
    time: Math.round(Date.now() / 1000),
    url: httpsUrl(serverAddress),
    token: machine.status?.netboot?.media ? undefined : token,
    ca: btoa((await ensureServerAuthority(store)).certificate),
  }
}

export function shellFields(machine: Machine, keys = specOf(machine).os?.sshAuthorizedKeys ?? []): string {
  return [{ name: machine.metadata.name }, ...keys.map((key) => ({ key }))].map(formatFields).join('')
}
