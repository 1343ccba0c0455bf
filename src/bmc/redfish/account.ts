// The account that we log in with.
import { OperatorError } from '../../common/errors.ts'
import { fieldAt, linkAt, textAt } from './body.ts'
import { RedfishRefusal, type RedfishService } from './service.ts'

export interface Account {
  path: string
  minLength?: number
  maxLength?: number
}

/** Until its first password is changed, an account may read only itself. The refusal says where that is. */
export function forcedChangeIn(error: unknown): string | undefined {
  if (!(error instanceof RedfishRefusal && error.messageIds.includes('PasswordChangeRequired'))) return undefined
  return /\/redfish\/v1\/[\w/.%-]*Accounts\/[\w%-]+/.exec(error.message)?.[0]
}

async function search(service: RedfishService): Promise<Account | undefined> {
  const root = linkAt(await service.root(), 'AccountService')
  const rules = root === undefined ? undefined : await service.get(root)
  const collection = linkAt(rules, 'Accounts')
  const [minLength, maxLength] = ['MinPasswordLength', 'MaxPasswordLength'].map(
    (key) => Number(fieldAt(rules, key)) || undefined,
  )
  for (const path of collection ? await service.members(collection) : []) {
    if (textAt(await service.get(path), 'UserName') === service.connection.username)
      return { path, minLength, maxLength }
  }
  return undefined
}

export async function findOwnAccount(service: RedfishService): Promise<Account> {
  const account = await search(service).catch((error: unknown) => {
    const path = forcedChangeIn(error)
    if (!path) throw error
    return { path }
  })
  if (account) return account
  const { label, username } = service.connection
  throw new OperatorError('bmc-unsupported', `${label} lists no account ${JSON.stringify(username)}`, {
    hint: 'the password of a directory user is changed in the directory',
  })
}
