// One token per machine and attempt. It is `MACHINE~SECRET`, so that checking one costs a single look-up.
import { createHash, createHmac, randomBytes, timingSafeEqual } from 'node:crypto'
import { changeSince } from '../api/identity.ts'
import { isOpen } from '../api/install.ts'
import type { InstallStatus, NetbootSession } from '../api/install-status.ts'
import type { Machine } from '../api/machine-schema.ts'
import { macsOf } from '../api/machine.ts'
import { isFinished, targetIn } from '../api/operation.ts'
import type { MachineOperation, OperationTarget } from '../api/operation-schema.ts'
import { siteOf } from '../api/resource.ts'
import { decodedText, secretData } from '../api/secret-data.ts'
import type { Secret } from '../api/secret-schema.ts'
import { steadyNow } from '../common/clock.ts'
import { modify, retryOnConflict } from '../store/modify.ts'
import { peekOperation, type Store } from '../store/store.ts'

const SECRET_TYPE = 'metalman.dev/install-token'

/** A machine whose install is under way, and that install's token. */
export interface Installing {
  machine: Machine
  install: InstallStatus
  operation: MachineOperation
  target: OperationTarget
  token: string
}

/** By uid: a machine that is made anew under the same name inherits nothing. */
function secretName({ metadata }: Machine): string {
  return `install-${metadata.uid}`
}

/** A NIC that the machine was given after its token was made. It may well sit in another server. */
export async function findNewMac(store: Store, machine: Machine): Promise<string | undefined> {
  const { macs } = (await store.get('Secret', secretName(machine)))?.data ?? {}
  return macs === undefined ? undefined : macsOf(machine).find((mac) => !atob(macs).split(',').includes(mac))
}

function newToken({ metadata }: Machine): string {
  return `${metadata.name}~${randomBytes(32).toString('hex')}`
}

/** Voids the machine's earlier token. The new one is for the NICs that the machine has now. */
export async function issueToken(
  store: Store,
  machine: Machine,
  operationUid: string,
  lifetimeMs: number,
): Promise<void> {
  const values = {
    token: newToken(machine),
    expiration: new Date(lifetimeMs && Math.max(Date.now(), steadyNow()) + lifetimeMs).toISOString(),
    macs: macsOf(machine).join(','),
    operationUid,
  }
  const resource: Secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    type: SECRET_TYPE,
    metadata: { name: secretName(machine) },
    data: secretData(values),
  }
  await retryOnConflict(async () => {
    const exists = await store.get('Secret', secretName(machine))
    await store.commit([{ action: exists ? 'update' : 'create', resource }])
  })
}

/** Another token for the same attempt, with the same end. */
export async function renewSecret(store: Store, machine: Machine): Promise<string> {
  const token = newToken(machine)
  await modify(
    store,
    { kind: 'Secret', key: secretName(machine), part: 'spec' },
    ({ data }) => (data.token = btoa(token)),
  )
  return token
}

export async function liveToken(store: Store, machine: Machine): Promise<string | undefined> {
  const { token, expiration = '' } = (await store.get('Secret', secretName(machine)))?.data ?? {}
  return token && Date.parse(atob(expiration)) > steadyNow() ? atob(token) : undefined
}

export function isSameSecret(one: string, other: string): boolean {
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest()
  return timingSafeEqual(digest(one), digest(other))
}

/** What was put on the machine's virtual media. It is kept with the token, and so ends with it. */
export async function readMediaRecord(store: Store, machine: Machine): Promise<string | undefined> {
  return decodedText((await store.get('Secret', secretName(machine)))?.data, 'media')
}

export async function writeMediaRecord(store: Store, machine: Machine, media: string): Promise<void> {
  const key = { kind: 'Secret', key: secretName(machine), part: 'spec' } as const
  await modify(store, key, ({ data }) => Object.assign(data, secretData({ media })))
}

/** With `operationUid`, the token of a later install stays. */
export async function revokeToken(store: Store, machine: Machine, operationUid?: string): Promise<void> {
  await retryOnConflict(async () => {
    const resource = await store.get('Secret', secretName(machine))
    const owner = resource?.data.operationUid
    if (operationUid && owner && atob(owner) !== operationUid) return
    if (resource) await store.commit([{ action: 'delete', resource }])
  })
}

/** Its target, if the operation that asked for the session still wants it and the machine is still in that site. */
export async function wantedTarget(
  store: Store,
  machine: Machine,
  asked: Pick<NetbootSession, 'operation' | 'operationUid'>,
): Promise<{ operation: MachineOperation; target: OperationTarget } | undefined> {
  const operation = await peekOperation(store, asked.operation)
  if (operation?.status?.site !== siteOf(machine) || operation.metadata.uid !== asked.operationUid) return undefined
  const target = targetIn(operation, machine)
  return target && !isFinished({ status: target }) ? { operation, target } : undefined
}

/** From the store and never from memory: what follows may wipe a disk. */
export async function findInstalling(store: Store, name: string): Promise<Installing | undefined> {
  const machine = await store.get('Machine', name)
  const install = machine?.status?.install
  if (!machine || machine.metadata.deletionTimestamp) return undefined
  const wanted = isOpen(install) && (await wantedTarget(store, machine, install))
  if (!wanted) return undefined
  const { hardware } = wanted.target
  const isChanged =
    !install.writtenAt && ((hardware && changeSince(hardware, machine)) || (await findNewMac(store, machine)))
  if (isChanged || (machine.status?.lock && !install.writtenAt && install.stage !== 'Writing')) return undefined
  const token = await liveToken(store, machine)
  return token ? { ...wanted, machine, install, token } : undefined
}

/** Good for reporting the first boot and for nothing else, since cloud-init's webhook can only use plain HTTP here. */
export function reportKeyOf(token: string): string {
  return `${token.split('~')[0]}~${createHmac('sha256', token).update('report').digest('hex')}`
}

/** `expected` gives what the holder of the install's token would have sent. */
export async function redeem(
  store: Store,
  presented: string,
  expected: (token: string) => string = (token) => token,
): Promise<Installing | undefined> {
  const installing = await findInstalling(store, presented.split('~')[0] ?? '')
  return installing && isSameSecret(presented, expected(installing.token)) ? installing : undefined
}
