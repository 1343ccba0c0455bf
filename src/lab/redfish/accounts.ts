import { type Body, collection, document, DONE, type Endpoints, link, Refusal, type Reply, ROOT } from './messages.ts'
import type { EmulatorState } from './state.ts'

export const ACCOUNT_SERVICE: string = `${ROOT}/AccountService`
const ACCOUNTS = `${ACCOUNT_SERVICE}/Accounts`
export const OWN_ACCOUNT: string = `${ACCOUNTS}/2`

function lengths({ behaviours }: EmulatorState): { MinPasswordLength: number; MaxPasswordLength: number } {
  return { MinPasswordLength: 8, MaxPasswordLength: behaviours.has('short-passwords') ? 12 : 20 }
}

function setPassword(state: EmulatorState, { Password: password }: Body = {}): Reply {
  const { MinPasswordLength: least, MaxPasswordLength: most } = lengths(state)
  if (
    typeof password !== 'string' ||
    password.length < least ||
    password.length > most ||
    state.behaviours.has('password-refused')
  ) {
    throw new Refusal(
      400,
      'PropertyValueFormatError',
      `The value '${String(password)}' for Password is not acceptable.`,
    )
  }
  state.credentials = { ...state.credentials, password }
  state.behaviours.delete('password-change-required')
  state.sessions.clear()
  if (state.behaviours.has('password-answer-lost'))
    throw new Refusal(502, 'InternalError', 'The service has restarted.')
  return DONE
}

export function accountEndpoints(state: EmulatorState): Endpoints {
  const account = (UserName: string): Endpoints[string] => document('ManagerAccount.v1_5_0', () => ({ UserName }))
  return {
    [ACCOUNT_SERVICE]: document('AccountService.v1_5_0', () => ({ ...lengths(state), Accounts: link(ACCOUNTS) })),
    [ACCOUNTS]: collection('ManagerAccount', () => [`${ACCOUNTS}/1`, OWN_ACCOUNT]),
    [`${ACCOUNTS}/1`]: account(''),
    [OWN_ACCOUNT]: { ...account(state.credentials.username), PATCH: ({ body }) => setPassword(state, body) },
  }
}
